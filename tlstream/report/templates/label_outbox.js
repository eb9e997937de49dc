// Talking to the server, and keeping each answer until the server has said that it is safe.

const TIMEOUT_MS = 20000;
const RETRY_MS = 1000;
const REFUSED = [400, 413, 422];  // Sending the same again would not help.

const pause = ms => new Promise(done => setTimeout(done, ms));

async function call(path, body) {
  // Against the origin, since fetch refuses an address that holds a password.
  const url = new URL(path, location.origin + location.pathname);
  const post = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(url, {...post, signal: AbortSignal.timeout(TIMEOUT_MS)});
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), {status: response.status});
  return reply;
}

// Holds the latest answer for each row, so the order of sending does not matter and sending twice changes nothing.
// It lives in localStorage: what a closed tab could not send, the next one does.
class Outbox {
  trouble = null;
  #sending = false;

  constructor(scope, changed, refused) {
    Object.assign(this, {prefix: `tlstream:${scope}:answer:`, changed, refused});
  }

  get keys() {
    return Object.keys(localStorage).filter(key => key.startsWith(this.prefix));
  }

  get entries() {
    return this.keys.map(key => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  }

  put(entry) {
    localStorage.setItem(this.prefix + entry.row, JSON.stringify(entry));
    this.send();
  }

  async send() {
    if (this.#sending) return;
    this.#sending = true;
    for (let keys; (keys = this.keys).length;) {
      for (const key of keys) await this.#sendOne(key);
    }
    this.#sending = false;
  }

  async #sendOne(key) {
    const text = localStorage.getItem(key);
    if (!text) return;  // Another tab has sent it.
    const entry = JSON.parse(text);
    try {
      await call(entry.newClass ? "labels?new_class=true" : "labels", [entry.record]);
    } catch (error) {
      if (!REFUSED.includes(error.status)) {
        this.trouble = error.status ? error.message : "the server cannot be reached";
        this.changed();
        return pause(RETRY_MS);
      }
      this.refused(entry, error.message);
    }
    // The row may have been answered anew while this was under way.
    if (localStorage.getItem(key) === text) localStorage.removeItem(key);
    this.trouble = null;
    this.changed();
  }
}
