// The benchmark's Go program.
//
//	service serve PORT    answers GET /?ms=30 after 30 ms of CPU time spent on JSON
//	service spin THREADS  is a runaway
//	service fill CPUS     uses that many CPUs on average, in jobs of 2 ms at slightly irregular times
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const clockThreadCPUTime = 3
const job = 2 * time.Millisecond

var order = []byte(`{"user": "u-17", "scopes": ["read", "write"], "items": [{"id": 1, "price": 9.5}, {"id": 2}]}`)

func threadTime() time.Duration {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockThreadCPUTime, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

// A goroutine has no clock of its own, so it stays on its thread for one small piece of work at a time.
func work() time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	for range 100 {
		json.Valid(order)
	}
	var parsed any
	json.Unmarshal(order, &parsed)
	return threadTime() - began
}

func answer(reply http.ResponseWriter, request *http.Request) {
	ms, _ := strconv.Atoi(request.FormValue("ms"))
	for left := time.Duration(ms) * time.Millisecond; left > 0; {
		left -= work()
	}
	fmt.Fprintln(reply, runtime.Version(), runtime.GOMAXPROCS(0))
}

func fill(share float64) {
	runtime.LockOSThread()
	due, owed := time.Now(), threadTime()
	for {
		// With wholly random arrivals, one arm's second of work would differ too much from the next arm's.
		due = due.Add(time.Duration((0.5 + rand.Float64()) * float64(job) / share))
		if wait := time.Until(due); wait > 0 {
			pause := syscall.NsecToTimespec(int64(wait))
			syscall.Nanosleep(&pause, nil)
		}
		for owed += job; threadTime() < owed; {
			json.Valid(order)
		}
	}
}

func main() {
	number, err := strconv.ParseFloat(os.Args[2], 64)
	if err != nil {
		log.Fatal(err)
	}
	switch os.Args[1] {
	case "serve":
		log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[2], http.HandlerFunc(answer)))
	case "spin":
		runtime.GOMAXPROCS(int(number))
		for range int(number) {
			go func() {
				for {
				}
			}()
		}
	case "fill":
		// Spare processors keep Go's scheduler from handing over those of sleeping threads.
		runtime.GOMAXPROCS(2 * runtime.NumCPU())
		for range runtime.NumCPU() {
			go fill(number / float64(runtime.NumCPU()))
		}
	}
	select {}
}
