/* The lab's test workload. Work is thread CPU time, so it means the same under emulation. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: workload                              sleep\n"
    "       workload serve [PORT]                 HTTP, port 8080; GET /?ms=60 burns 60 ms\n"
    "       workload spike MS EVERY_MS [THREADS]  each thread burns MS in every EVERY_MS\n"
    "       workload burn [THREADS]               burn all the time\n"
    "       workload load IP PORT MS COUNT EVERY_MS  send requests; print latencies in ms as JSON\n";

static long work_ms, every_ms;
static double start_ms;
static struct sockaddr_in address = {.sin_family = AF_INET};
static double *latencies;

static void die(const char *what) {
    perror(what);
    _exit(1);
}

static void usage(void) {
    fputs(USAGE, stderr);
    exit(2);
}

static long number(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0) usage();
    return value;
}

static double now_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void sleep_until(double ms) {
    long long ns = ms * 1e6;
    struct timespec due = {ns / 1000000000, ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR) {}
}

static void burn(long ms) {
    double end = now_ms(CLOCK_THREAD_CPUTIME_ID) + ms;
    while (now_ms(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 10000; i++) {}
}

static pthread_t spawn(void *(*body)(void *), long argument) {
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, body, (void *)argument))) die("pthread_create");
    return thread;
}

static void *answer_requests(void *listener) {
    static const char reply[] = "HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
    for (;;) {
        int client = accept((long)listener, NULL, NULL);
        if (client < 0) continue;
        char request[2048] = "";
        size_t size = 0;
        ssize_t got;
        while (!strstr(request, "\r\n\r\n") &&
               (got = read(client, request + size, sizeof request - 1 - size)) > 0)
            size += got;
        long ms = 0;
        sscanf(request, "GET /?ms=%ld", &ms);
        burn(ms);
        send(client, reply, sizeof reply - 1, MSG_NOSIGNAL);
        close(client);
    }
    return NULL;
}

static void serve(long port) {
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    address.sin_port = htons(port);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 128)) die("listen");
    for (int i = 0; i < 16; i++) spawn(answer_requests, listener);
    puts("listening");
    fflush(stdout);
}

static void *spike(void *unused) {
    for (;;) {
        burn(work_ms);
        /* Missed turns are dropped: catching up would turn spikes into constant load. */
        long turn = (now_ms(CLOCK_MONOTONIC) - start_ms) / every_ms + 1;
        sleep_until(start_ms + turn * every_ms);
    }
    return unused;
}

static void *burn_forever(void *unused) {
    for (;;) burn(1000);
    return unused;
}

static void *send_request(void *index) {
    char text[256];
    int server = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = 60};
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(server, (void *)&address, sizeof address)) die("connect");
    int size = snprintf(text, sizeof text, "GET /?ms=%ld HTTP/1.0\r\n\r\n", work_ms);
    if (send(server, text, size, MSG_NOSIGNAL) != size || read(server, text, sizeof text) <= 0)
        die("request");
    /* Timed from when the request was due, so that a late client hides no delay. */
    latencies[(long)index] = now_ms(CLOCK_MONOTONIC) - (start_ms + (long)index * every_ms);
    close(server);
    return NULL;
}

static void load(long count) {
    pthread_t *threads = calloc(count + 1, sizeof *threads);
    latencies = calloc(count + 1, sizeof *latencies);
    if (!threads || !latencies) die("calloc");
    for (long i = 0; i < count; i++) {
        sleep_until(start_ms + i * every_ms);
        threads[i] = spawn(send_request, i);
    }
    putchar('[');
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        printf("%s%.2f", i ? ", " : "", latencies[i]);
    }
    puts("]");
}

static void quit(int signal_number) {
    (void)signal_number;
    _exit(0);
}

int main(int argc, char **argv) {
    /* PID 1 ignores signals that have no handler. */
    signal(SIGTERM, quit);
    signal(SIGINT, quit);
    start_ms = now_ms(CLOCK_MONOTONIC);
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "serve") && argc <= 3) {
        serve(argc > 2 ? number(argv[2]) : 8080);
    } else if (!strcmp(mode, "spike") && (argc == 4 || argc == 5)) {
        work_ms = number(argv[2]);
        if (!(every_ms = number(argv[3]))) usage();
        for (long n = argc > 4 ? number(argv[4]) : 1; n > 0; n--) spawn(spike, 0);
    } else if (!strcmp(mode, "burn") && argc <= 3) {
        for (long n = argc > 2 ? number(argv[2]) : 1; n > 0; n--) spawn(burn_forever, 0);
    } else if (!strcmp(mode, "load") && argc == 7) {
        if (!inet_aton(argv[2], &address.sin_addr)) usage();
        address.sin_port = htons(number(argv[3]));
        work_ms = number(argv[4]);
        every_ms = number(argv[6]);
        load(number(argv[5]));
        return 0;
    } else if (argc > 1) {
        usage();
    }
    for (;;) pause();
}
