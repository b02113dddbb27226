// Keeps one answer of the daemon fresh: one request at a time, and none while the page is hidden.

const LATE_MS = 3000;
const TIMEOUT_MS = 10_000;

async function ask(path, signal) {
  const response = await fetch(`api/v1/${path}`, { signal });
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim().slice(0, 2000)), { status: response.status });
}

export class Feed {
  /** The last answer to the present question. It outlasts an error. */
  data = null;
  error = null;
  /** A request has been out for too long to call `data` fresh. */
  isLate = false;
  #question = null;
  #source;
  #timer;
  #request = null;
  #isDue = false;

  /** `load(question, ask)` gets an answer, and `pause(feed)` gives the seconds until the next. */
  constructor(source) {
    this.#source = source;
    document.addEventListener("visibilitychange", () => this.#isDue && this.refresh());
  }

  /** With no question it rests. */
  follow(question) {
    if (question === this.#question) return;
    [this.#question, this.data, this.error, this.isLate] = [question, null, null, false];
    this.refresh();
  }

  async refresh() {
    const { load, pause, onChange } = this.#source;
    clearTimeout(this.#timer);
    this.#request?.abort();
    this.#request = null;
    this.#isDue = document.hidden;
    if (document.hidden || this.#question == null) return;

    const request = (this.#request = new AbortController());
    const timeout = setTimeout(() => request.abort(), TIMEOUT_MS);
    this.#timer = setTimeout(() => {
      this.isLate = true;
      onChange();
    }, LATE_MS);
    const outcome = await load(this.#question, (path) => ask(path, request.signal)).then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    clearTimeout(timeout);
    if (request !== this.#request) return;

    clearTimeout(this.#timer);
    Object.assign(this, outcome, { isLate: false });
    const seconds = pause(this);
    if (seconds < Infinity) this.#timer = setTimeout(() => this.refresh(), seconds * 1000);
    onChange();
  }
}
