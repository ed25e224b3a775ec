/* The lab's test workload. Work is thread CPU time, so it means the same under emulation. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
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
    "       workload load IP PORT MS COUNT EVERY_MS  send requests; print latencies in ms as JSON\n"
    "       workload replay                       the same for lines of `DUE_MS IP MS` on standard input\n";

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

static void answer(int client) {
    const char *reply = "HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
    char request[2048] = "";
    for (size_t size = 0; !strstr(request, "\r\n\r\n");) {
        ssize_t got = read(client, request + size, sizeof request - 1 - size);
        if (got <= 0) return;
        size += got;
    }
    long ms = 0;
    sscanf(request, "GET /?ms=%ld", &ms);
    burn(ms);
    send(client, reply, strlen(reply), MSG_NOSIGNAL);
}

static void *serve(void *listener) {
    for (;;) {
        int client = accept((long)listener, NULL, NULL);
        if (client < 0) continue;
        answer(client);
        close(client);
    }
    return NULL;
}

static int listen_on(long port) {
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    address.sin_port = htons(port);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1024)) die("listen");
    puts("listening");
    fflush(stdout);
    return listener;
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

enum { MOST_REQUESTS = 100000, MOST_OPEN = 1000, PATIENCE_MS = 60000 };

struct request {
    double due_ms, latency_ms;
    struct in_addr host;
    long work_ms;
};

static void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

static long read_schedule(struct request *requests) {
    char host[16];
    for (long count = 0; count < MOST_REQUESTS; count++) {
        struct request *next = &requests[count];
        int fields = scanf("%lf %15s %ld", &next->due_ms, host, &next->work_ms);
        if (fields == EOF) return count;
        if (fields != 3 || !inet_aton(host, &next->host)) usage();
        if (count && next->due_ms < next[-1].due_ms) fail("the schedule is not in order");
    }
    fail("the schedule is too long");
    return 0;
}

static int open_request(const struct request *request) {
    char text[64];
    int server = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_addr = request->host;
    address.sin_port = htons(8080);
    if (connect(server, (void *)&address, sizeof address)) die("connect");
    int size = snprintf(text, sizeof text, "GET /?ms=%ld HTTP/1.0\r\n\r\n", request->work_ms);
    if (send(server, text, size, MSG_NOSIGNAL) != size) die("send");
    return server;
}

static void read_reply(int server) {
    char text[512] = "";
    if (read(server, text, sizeof text - 1) < 0) die("read");
    if (!strstr(text, " 200 ")) fail("a request was not answered with 200");
    close(server);
}

/* One thread, as starting one for each request would cost an emulated guest more than the request. */
static void replay(void) {
    static struct request requests[MOST_REQUESTS], *asked[MOST_OPEN];
    static struct pollfd sockets[MOST_OPEN];
    long count = read_schedule(requests), sent = 0, waiting = 0;
    start_ms = now_ms(CLOCK_MONOTONIC);
    while (sent < count || waiting) {
        double wait_ms = PATIENCE_MS;
        if (sent < count) wait_ms = start_ms + requests[sent].due_ms - now_ms(CLOCK_MONOTONIC);
        long long ns = wait_ms > 0 ? wait_ms * 1e6 : 0;
        int ready = ppoll(sockets, waiting, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
        if (ready < 0) die("ppoll");
        if (!ready && sent == count) fail("a request timed out");
        double elapsed_ms = now_ms(CLOCK_MONOTONIC) - start_ms;
        for (long i = waiting - 1; i >= 0; i--) {
            if (!sockets[i].revents) continue;
            asked[i]->latency_ms = elapsed_ms - asked[i]->due_ms;
            read_reply(sockets[i].fd);
            sockets[i] = sockets[--waiting];
            asked[i] = asked[waiting];
        }
        if (sent < count && requests[sent].due_ms <= elapsed_ms) {
            if (waiting == MOST_OPEN) fail("too many requests are unanswered");
            asked[waiting] = &requests[sent++];
            sockets[waiting] = (struct pollfd){.fd = open_request(asked[waiting]), .events = POLLIN};
            waiting++;
        }
    }
    putchar('[');
    for (long i = 0; i < count; i++) printf("%s%.2f", i ? ", " : "", requests[i].latency_ms);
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
        int listener = listen_on(argc > 2 ? number(argv[2]) : 8080);
        for (int i = 0; i < 16; i++) spawn(serve, listener);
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
    } else if (!strcmp(mode, "replay") && argc == 2) {
        replay();
        return 0;
    } else if (argc > 1) {
        usage();
    }
    for (;;) pause();
}
