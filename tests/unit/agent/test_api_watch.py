"""Live labels and annotations, from a stand-in API server on the loopback interface."""

import collections
import contextlib
import errno
import io
import json
import random
import threading
import urllib.parse

import pytest
from cpuburst.agent import api_watch
from cpuburst.agent.api_watch import ApiWatch
from cpuburst.node.live_metadata import LiveMetadata
from cpuburst.node.settings import Settings
from fakes.rig import wait_until


class Impatient(threading.Event):
    def wait(self, timeout=None):
        return super().wait(0.01)


@pytest.fixture
def watch(rig, server, configure):
    stopping, threads = Impatient(), []

    def start(server_name="api.test"):
        settings = configure(api_server_name=server_name)
        pass_wanted = threading.Semaphore(0)
        watcher = ApiWatch(rig.paths, settings, pass_wanted.release, stopping)
        threads.append(threading.Thread(target=watcher.run))
        threads[-1].start()
        return watcher, lambda: pass_wanted.acquire(timeout=60)

    yield start
    stopping.set()
    for thread in threads:
        # The handler of an abandoned watch may take the first.
        while thread.is_alive():
            server.events.put(None)
            thread.join(0.05)


def item(pod, burst):
    annotations = {"cpuburst/burst": burst, "unrelated": "private"}
    return {"metadata": {"uid": pod.uid, "resourceVersion": "2", "annotations": annotations}}


def test_an_edit_takes_effect_and_outlasts_an_outage(rig, server, watch):
    rig.set_policy(annotations={"namespaces": ["default"]})
    pod = rig.add_pod("web", annotations={"cpuburst/burst": "100%"})
    server.items = [item(pod, "50%")]
    watcher, asks_for_a_pass = watch()
    assert asks_for_a_pass()
    rig.apply()
    assert rig.bursts(pod) == [20_000, 20_000]
    assert server.requests[0] == (
        "/api/v1/pods?fieldSelector=spec.nodeName%3Dworker-1&resourceVersion=0",
        "Bearer letmein",
    )
    assert "private" not in (rig.root / "run/cpuburst/pod-metadata.json").read_text()

    server.events.put({"type": "MODIFIED", "object": item(pod, "none")})
    assert asks_for_a_pass()
    server.status = 503
    server.events.put(None)
    wait_until(lambda: watcher.state == "unreachable")
    rig.apply()
    assert (rig.bursts(pod), rig.row(pod["app"])["reason"]) == ([0, 0], "opted_out")

    server.events.put({"type": "MODIFIED", "object": item(pod, "25%")})
    server.status = 200
    assert asks_for_a_pass()
    rig.apply()
    assert rig.bursts(pod) == [10_000, 10_000]


@pytest.mark.parametrize("event", [{"type": "ERROR", "object": {"code": 410}}, [], {"type": "ADDED"}])
def test_an_expired_or_garbled_watch_starts_over(rig, server, watch, event):
    pod = rig.add_pod("web")
    watcher, asks_for_a_pass = watch()
    wait_until(lambda: watcher.state == "watching")
    server.items = [item(pod, "50%")]
    server.events.put(event)
    server.events.put(None)
    assert asks_for_a_pass()


def test_the_token_goes_to_no_server_with_another_name(server, watch):
    watcher, _asks_for_a_pass = watch("other.test")
    wait_until(lambda: watcher.error)
    assert ("CERTIFICATE_VERIFY_FAILED" in watcher.error, server.requests) == (True, [])


Answer = collections.namedtuple("Answer", "status parts retry_after", defaults=[None])
# As a part of an answer: time passes until the watch's timeout. A number lets that many seconds pass.
TIMEOUT = object()


def listing(version="10"):
    return Answer(200, [{"metadata": {"resourceVersion": version}, "items": []}])


def stream(*parts):
    return Answer(200, parts)


def refused(status, retry_after=None, **body):
    return Answer(status, [body or b"<html>from a proxy</html>"], retry_after)


def edit(version):
    metadata = {"uid": "web", "resourceVersion": version, "labels": {"edit": version}}
    return {"type": "MODIFIED", "object": {"metadata": metadata}}


def bookmark(version):
    return {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}}


def error(code, retry_after=None, **status):
    details = {} if retry_after is None else {"details": {"retryAfterSeconds": retry_after}}
    return {"type": "ERROR", "object": {"kind": "Status", "code": code, **details, **status}}


class Script:
    """The server's answers, and the clock and `stopping` of a watcher that runs until they are used up."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.now, self.watcher, self.is_over = 0.0, None, False
        self.asked, self.asked_at, self.timeouts = [], [], []
        self.waits, self.states, self.errors = [], [], []
        # Whenever the watcher reads the clock, and whenever time has passed within an answer.
        self.glimpses = []
        self._runner, self._clock_read, self._is_glimpsing = threading.get_ident(), threading.Event(), False

    def clock(self):
        now = self.now
        if threading.get_ident() == self._runner and not self._is_glimpsing:
            self._is_glimpsing = True
            self.glimpses.append(self.watcher.state)
            self._is_glimpsing = False
            self._clock_read.set()
        return now

    def is_set(self):
        return self.is_over

    def wait(self, seconds):
        self.waits.append(seconds)
        self.states.append(self.watcher.state)
        self.errors.append(self.watcher.error)
        self.now += seconds
        self.is_over = self.is_over or not self.answers
        return self.is_over

    def answer(self, handler):
        query = dict(urllib.parse.parse_qsl(handler.path.partition("?")[2]))
        verb = "name" if handler.command == "POST" else "watch" if "watch" in query else "list"
        self.asked.append(f"{verb} {query.get('resourceVersion', '')}".strip())
        self.asked_at.append(self.now)
        if verb == "watch":
            self.timeouts.append(int(query["timeoutSeconds"]))
        self.is_over = not self.answers
        status, parts, retry_after = self.answers.pop(0) if self.answers else refused(500)
        self._clock_read.clear()
        handler.send_response(status)
        if retry_after is not None:
            handler.send_header("Retry-After", retry_after)
        handler.end_headers()
        for part in parts:
            if part is TIMEOUT or isinstance(part, int):
                # Only once the watcher has noted when the watch opened.
                self._clock_read.wait(60)
                self.now += self.timeouts[-1] if part is TIMEOUT else part
                self.glimpses.append((self.watcher.state, self.watcher.error))
            else:
                handler.wfile.write(part if isinstance(part, bytes) else json.dumps(part).encode() + b"\n")


@pytest.fixture
def play(rig, server, configure):
    def run(*answers, chance=lambda: 0.0, request_pass=lambda: None, node_name="worker-1"):
        script = server.script = Script(answers)
        settings = configure(node_name=node_name)
        script.watcher = ApiWatch(
            rig.paths, settings, request_pass, script, clock=script.clock, chance=chance
        )
        script.watcher.run()
        return script

    return run


def test_the_first_list_comes_at_once_and_from_the_cache(play):
    script = play(listing(), stream())
    assert (script.asked, script.asked_at) == (["list 0", "watch 10"], [0, 0])


@pytest.mark.parametrize(("chance", "factor"), [(0.0, 1), (0.5, 1.5), (1.0, 2)])
@pytest.mark.parametrize(
    "answer",
    [refused(429), refused(503), stream(error(429)), stream()],
    ids=["429", "503", "event", "empty"],
)
def test_a_failing_watch_backs_off_and_lists_no_more(play, answer, chance, factor):
    script = play(listing(), *[answer] * 7, chance=lambda: chance)
    assert script.waits == [factor * seconds for seconds in (2, 4, 8, 16, 30, 30, 30)]
    assert script.asked == ["list 0"] + ["watch 10"] * 7
    assert set(script.states) == {"unreachable"}
    assert "watching" not in script.glimpses


@pytest.mark.parametrize(
    "answers",
    [
        [refused(429, "20")],
        [refused(503, "20")],
        [refused(429, details={"retryAfterSeconds": 20})],
        [listing(), refused(429, "20")],
        [listing(), stream(error(429, 20))],
        [listing(), stream(60, error(504, 20))],
    ],
)
def test_retry_after_is_the_least_wait_and_gets_jitter_too(play, answers):
    assert [play(*answers, chance=chance).waits for chance in (lambda: 0.0, lambda: 1.0)] == [[20], [40]]


def test_retry_after_does_not_shorten_the_back_off(play):
    assert play(*[refused(429, "3")] * 4).waits == [3, 4, 8, 16]


@pytest.mark.parametrize(
    ("value", "wait"),
    [("86400", 300), pytest.param("9" * 5000, 300, id="endless")]
    + [(bad, 2) for bad in ("0", "-5", "", "nan", "inf", "1e9", "\xb2", "Fri, 31 Dec 2100 23:59:59 GMT")],
)
def test_a_huge_retry_after_is_capped_and_a_bad_one_ignored(play, value, wait):
    assert play(refused(429, value)).waits == [wait]


@pytest.mark.parametrize(
    ("details", "wait"),
    [({"retryAfterSeconds": 10**400}, 300), (None, 2), ([], 2), ("soon", 2)]
    + [({"retryAfterSeconds": bad}, 2) for bad in (-5, True, None, [9], float("nan"), float("inf"))],
)
def test_the_same_holds_within_an_error_event(play, details, wait):
    script = play(listing(), stream(error(429, details=details)))
    assert (script.waits, script.errors) == ([wait], ["it ended the watch with error 429"])


def test_the_request_for_the_node_name_backs_off_too(play, server, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "Host-7")
    script = play(refused(429, "9"), refused(404), listing(), stream(), node_name="")
    assert (script.asked, script.waits[0]) == (["name", "name", "list 0", "watch 10"], 9)
    assert "spec.nodeName%3Dhost-7" in server.requests[-1][0]


@pytest.mark.parametrize(("code", "state"), [(410, "connecting"), (429, "unreachable"), (500, "unreachable")])
def test_an_error_event_ends_the_state_watching(play, code, state):
    script = play(listing(), stream(5, error(code, message="not\nnow")))
    assert ("watching", None) in script.glimpses
    assert (script.states, script.errors) == ([state], [f"it ended the watch with error {code}: 'not\\nnow'"])


def test_a_quiet_watch_counts_after_a_second(play):
    script = play(listing(), refused(503), stream(0, 1))
    seen = [glimpse for glimpse in script.glimpses if isinstance(glimpse, tuple)]
    assert seen == [("unreachable", script.errors[0]), ("watching", None)]


def test_an_outage_is_logged_once(play, caplog):
    play(listing(), *[stream(error(429))] * 3, stream(bookmark("11"), 60), stream(bookmark("12"), 60))
    assert [message.split()[2] for message in caplog.messages] == ["unreachable", "watching"]


@pytest.mark.parametrize("end", [error(429), b"", b'{"type": "MODI'], ids=["429", "closed", "cut"])
def test_a_watch_resumes_from_the_last_event_or_bookmark(play, end):
    script = play(listing(), stream(edit("11"), end), refused(503), stream(bookmark("15"), end), stream())
    assert script.asked == ["list 0", "watch 10", "watch 11", "watch 11", "watch 15"]


@pytest.mark.parametrize(
    "answer",
    [
        refused(410),
        stream(error(410)),
        stream(error(500)),
        stream(error(504, message="Too large resource version: 11, current: 5")),
        stream(b"garbage\n"),
        stream(b" " * (4 << 20)),
    ],
)
def test_a_new_list_is_no_older_than_what_was_seen(rig, play, answer):
    script = play(listing(), stream(edit("11")), answer, refused(504), listing("20"), stream())
    assert script.asked == ["list 0", "watch 10", "watch 11", "list 11", "list 11", "watch 20"]
    assert LiveMetadata(rig.paths.live_metadata).read() == {}


@pytest.mark.parametrize(
    "answer", [refused(410), refused(504, "1", message="Timeout: Too large resource version: 10, current: 5")]
)
def test_a_version_that_the_server_cannot_list_gives_way_to_the_newest(play, answer):
    script = play(listing(), stream(error(410)), answer, refused(429), listing("5"), stream())
    assert script.asked == ["list 0", "watch 10", "list 10", "list", "list", "watch 5"]


def test_a_watch_that_stays_silent_to_its_end_is_checked_by_a_list(play):
    script = play(listing(), stream(TIMEOUT), listing("12"), stream())
    assert script.asked == ["list 0", "watch 10", "list 10", "watch 12"]


def test_watches_have_random_timeouts_and_follow_each_other_without_a_gap(play):
    watches = [stream(bookmark(str(version)), TIMEOUT) for version in range(11, 31)]
    script = play(listing(), *watches, stream(), chance=random.Random(1).random)
    assert script.asked == ["list 0"] + [f"watch {version}" for version in range(10, 31)]
    assert len(script.waits) == 1
    assert 120 <= min(script.timeouts) < 140 < 220 < max(script.timeouts) < 240


@pytest.mark.parametrize(
    ("answers", "wait"),
    [
        ([stream(15)], 2),
        ([stream(14)], 16),
        ([stream(edit("11"))], 16),
        ([stream(error(410)), listing(), stream()], 30),
    ],
    ids=["lasted", "short", "event", "list"],
)
def test_only_a_watch_that_lasted_resets_the_back_off(play, answers, wait):
    assert play(listing(), *[refused(503)] * 3, *answers).waits[-1] == wait


def test_an_edit_that_could_not_be_written_is_asked_for_again(rig, play, monkeypatch):
    def fail_once(*_arguments):
        patch.undo()
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(LiveMetadata, "write", fail_once)
        script = play(listing(), stream(edit("11")), stream(edit("11")))
    assert script.asked == ["list 0", "watch 10", "watch 10"]
    assert "No space left" in script.errors[0]
    assert LiveMetadata(rig.paths.live_metadata).read()["web"]["labels"] == {"edit": "11"}


def test_an_unforeseen_exception_shows_in_the_state_and_the_watch_goes_on(play):
    script = play(listing(), stream(edit("11")), refused(503), request_pass=lambda: 1 / 0)
    assert (script.states[0], script.errors[0]) == ("unreachable", "the watch failed with ZeroDivisionError")
    assert script.asked == ["list 0", "watch 10", "list 10"]


def test_a_stopped_watch_writes_nothing(rig, server, configure):
    stopping = Impatient()
    watcher = ApiWatch(rig.paths, configure(), lambda: None, stopping)
    thread = threading.Thread(target=watcher.run)
    thread.start()
    wait_until(lambda: len(server.requests) == 2)
    stopping.set()
    server.events.put(edit("11"))
    server.events.put(None)
    thread.join()
    assert LiveMetadata(rig.paths.live_metadata).read() == {}


class Outage(Script):
    """One node's view, without sockets: its watch breaks at 100 s, and the server is away for a while."""

    def __init__(self, away_s):
        super().__init__([None])
        self._back_at = 100 + away_s

    @contextlib.contextmanager
    def request(self, _paths, _settings, path, _kind, watch_s=0):
        if self.now == 0:
            yield self if watch_s else io.BytesIO(json.dumps(listing().parts[0]).encode())
            return
        self.asked.append(path)
        self.asked_at.append(self.now)
        self.is_over = self.now >= self._back_at
        raise ConnectionRefusedError

    def readline(self, _limit):
        self.now = 100
        return b""


@pytest.mark.parametrize(("away_s", "most_per_s"), [(0, 600), (20, 550), (300, 160)])
def test_5000_nodes_come_back_spread_out(rig, monkeypatch, caplog, away_s, most_per_s):
    caplog.set_level("WARNING", "cpuburst")
    chance, returns, lists = random.Random(1).random, collections.Counter(), 0
    for _node in range(5000):
        outage = Outage(away_s)
        monkeypatch.setattr(api_watch, "request", outage.request)
        outage.watcher = ApiWatch(
            rig.paths, Settings(node_name="n"), lambda: None, outage, clock=outage.clock, chance=chance
        )
        outage.watcher.run()
        returns[int(outage.asked_at[-1]) - 100 - away_s] += 1
        lists += sum("watch=1" not in path for path in outage.asked)
    assert max(returns.values()) <= most_per_s
    assert (min(returns) >= 0, max(returns) < 60, lists) == (True, True, 0)
