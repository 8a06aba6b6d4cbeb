"""One small way to drive a page in Chromium and in Firefox, with real clicks and keys."""

import itertools
import json
import re
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

SCREEN = {"width": 1440, "height": 900}
PATIENCE = 120  # seconds. Only a test that fails waits so long.

# Neither browser may call its maker.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Browser(ABC):
    """`trouble` collects errors, dialogs and requests beyond the file."""

    shown = None

    @abstractmethod
    def go(self, address): ...

    @abstractmethod
    def value(self, expression):
        """Of JavaScript, once any promise has settled."""

    @abstractmethod
    def click_at(self, x, y): ...

    @abstractmethod
    def press(self, text): ...

    @abstractmethod
    def resize(self, width, height): ...

    def open(self, path, choice="", anew=False):
        """A page that is already open only moves to the `choice`, which is far quicker."""
        if anew or path != self.shown:
            self.go("about:blank")
            self.go(path.resolve().as_uri() + (f"#{choice}" if choice else ""))
        elif choice:
            self.value("document.querySelector('#detail h2').remove(), history.replaceState(null, '', '#')")
            self.value(f"location.hash = {json.dumps(choice)}")
        self.shown = path
        self.settle()

    def settle(self):
        self.wait_for("document.querySelector(document.querySelector('.pack') ? '#detail h2' : '#rows tr')")

    def wait_until_drawn(self, selector):
        """The page draws what is in view first."""
        waiting = f"document.querySelector({json.dumps(selector + ' .plot:not(.js-plotly-plot)')})"
        self.wait_for(f"!{waiting} || void {waiting}.scrollIntoView({{block: 'nearest'}})")

    def wait_for(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.value(f"Boolean({expression})"):
            assert time.monotonic() < deadline, expression
            time.sleep(0.05)

    def each(self, selector, expression):
        """For every element `e` that matches."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => ({expression}))")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def box(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")[0]

    def click(self, selector, text=None):
        """The first that matches, or the one with this text."""
        place = 0 if text is None else self.texts(selector).index(text)
        element = f"document.querySelectorAll({json.dumps(selector)})[{place}]"
        self.value(f"{element}.scrollIntoView({{block: 'nearest', inline: 'nearest'}})")
        box = self.value(f"{element}.getBoundingClientRect().toJSON()")
        self.click_at(box["x"] + min(box["width"] / 2, 20), box["y"] + box["height"] / 2)

    def search(self, text):
        self.value("document.getElementById('search').focus(), document.getElementById('search').select()")
        self.press(text or " ")


class Chromium(Browser):
    def __init__(self, page):
        self.page, self.trouble = page, []
        page.on("console", lambda message: message.type == "error" and self.trouble.append(message.text))
        page.on("pageerror", lambda error: self.trouble.append(error))
        page.on("dialog", lambda dialog: self.trouble.append(dialog) or dialog.dismiss())
        page.on("request", lambda own: own.url.startswith(("file:", "data:", "blob:")) or self.trouble.append(own.url))

    def go(self, address):
        self.page.goto(address)

    def value(self, expression):
        return self.page.evaluate(expression)

    def click_at(self, x, y):
        self.page.mouse.move(x, y)
        self.page.mouse.click(x, y, delay=100)

    def press(self, text):
        self.page.keyboard.type(text)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})


class Firefox(Browser):
    """Playwright drives only its own build of Firefox. The usual one speaks WebDriver BiDi, and so does this."""

    def __init__(self, socket):
        self.socket, self.numbers, self.trouble = socket, itertools.count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"])
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.resize(**SCREEN)

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": (number := next(self.numbers)), "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(timeout=PATIENCE))).get("id") != number:
            if message["params"].get("level", "error") == "error":
                self.trouble.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def go(self, address):
        self.send("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def value(self, expression):
        program = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        outcome = self.send("script.evaluate", expression=program, target={"context": self.context}, awaitPromise=True)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def _perform(self, source, actions):
        self.send(
            "input.performActions", context=self.context, actions=[{"type": source, "id": source, "actions": actions}]
        )

    def click_at(self, x, y):
        move = [{"type": "pointerMove", "x": round(x), "y": round(y)}, {"type": "pause", "duration": 100}]
        self._perform("pointer", [*move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def press(self, text):
        self._perform("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def resize(self, width, height):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})


@contextmanager
def chromium(program, folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS).new_page(viewport=SCREEN)
        page.set_default_timeout(1000 * PATIENCE)
        yield Chromium(page)


@contextmanager
def firefox(program, folder):
    preferences = (f'user_pref("{name}", {json.dumps(value)});' for name, value in FIREFOX_PREFERENCES.items())
    (folder / "user.js").write_text("\n".join(preferences))
    deadline = time.monotonic() + PATIENCE
    command = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
    with (
        (log := folder / "log.txt").open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            while not (found := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            with connect(
                f"{found[1]}/session", max_size=None, proxy=None, open_timeout=PATIENCE, ping_interval=None
            ) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
