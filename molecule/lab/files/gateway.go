// The lab's Go service: an HTTP gateway on port 8080, in front of the service at the URL in its argument.
// For GET /?ms=60 it works on JSON for 60 ms of CPU time, and then passes the request on.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const clockThreadCPUTime = 3

var order = []byte(`{"user": "u-17", "scopes": ["read", "write"], "items": [{"id": 1, "price": 9.5}, {"id": 2}]}`)

func threadTime() time.Duration {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockThreadCPUTime, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

// A goroutine has no clock of its own, so it stays on its thread for one small piece of work at a time.
func recode() time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	for range 4 {
		var parsed any
		json.Unmarshal(order, &parsed)
		json.Marshal(parsed)
	}
	return threadTime() - began
}

func main() {
	upstream, err := url.Parse(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	http.HandleFunc("/report", func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(reply, `{"go": %q, "processors": %d}`, runtime.Version(), runtime.GOMAXPROCS(0))
	})
	http.HandleFunc("/", func(reply http.ResponseWriter, request *http.Request) {
		ms, _ := strconv.Atoi(request.FormValue("ms"))
		for left := time.Duration(ms) * time.Millisecond; left > 0; {
			left -= recode()
		}
		request.URL.RawQuery = ""
		proxy.ServeHTTP(reply, request)
	})
	log.Fatal(http.ListenAndServe(":8080", nil))
}
