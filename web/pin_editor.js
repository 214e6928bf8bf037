// A portrait with draggable points. Its value is the pins format of core/formats/pins.py, and holds
// only the points that the user has placed.

const VERSION = 1;
const HANDLE_RADIUS = 4; // screen pixels, at any zoom
const OUTLINES = [
  ...["right", "left"].flatMap((side) => [
    ["outer", "top", "inner", "bottom", "outer"].map((point) => `${side}_eye_${point}`),
    ["outer", "middle", "inner"].map((point) => `${side}_brow_${point}`),
    ["forehead", ...["temple", "cheek", "jaw", "chin"].map((point) => `${side}_${point}`), "chin"],
  ]),
  ["nose_bridge", "nose_tip"],
  ["right_nose_wing", "nose_base", "left_nose_wing"],
  ["right_mouth_corner", "upper_lip_top", "left_mouth_corner", "lower_lip_bottom", "right_mouth_corner"],
];

function html(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function svg(tag, parent, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

export class PinEditor {
  text = "";
  #entries = []; // {fingerprint, points} of each picture with pins, shown or not
  #history = [];
  #pictures = []; // as the node described them
  #number = 0;
  #view = [0, 0, 1, 1]; // left, top, width, height in the picture's pixels

  constructor({ urlOf, onChange, onFind }) {
    Object.assign(this, { urlOf, onChange });
    this.element = Object.assign(document.createElement("div"), { className: "avatartex-pins" });
    const bar = html("div", this.element, { className: "bar" });
    const button = (textContent, title, onclick) => html("button", bar, { textContent, title, onclick });
    button("Find", "Run only this node", onFind);
    this.undoButton = button("Undo", "Take back the last change of pins", () => this.#undo());
    this.resetButton = button("Reset", "Remove this picture's pins; if it has none, all others", () => this.#reset());
    this.fitButton = button("Fit", "Show the head; press again for the whole picture", () => this.#fit());
    this.saveButton = button("Save", "Download the pins, for --pins", () => this.#download());
    this.nextButton = button("", "The next picture of the batch", () => this.#turnTo(this.#number + 1));
    this.stage = svg("svg", this.element, { "data-capture-wheel": "true", tabindex: -1 });
    [this.layers, this.lines, this.handles] = [0, 1, 2].map(() => svg("g", this.stage));
    this.status = html("div", this.element, { className: "status" });

    this.stage.addEventListener("pointerdown", (event) => this.#drag(event));
    this.stage.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
    this.stage.addEventListener("contextmenu", (event) => this.#release(event));
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.#draw();
  }

  load(text) {
    this.text = text;
    this.#entries = [];
    try {
      this.#entries = JSON.parse(text).pictures.filter((entry) => entry.points);
    } catch {
      // Blank text holds no pins. Damaged text stays as it is, and the node says what is wrong with it.
    }
    this.#draw();
  }

  show(pictures) {
    const before = this.#picture?.fingerprint;
    const same = pictures.findIndex((picture) => picture.fingerprint === before);
    this.#pictures = pictures;
    const missed = pictures.findIndex((picture) => !picture.found);
    this.#turnTo(missed >= 0 ? missed : Math.max(same, 0), before);
  }

  get #picture() {
    return this.#pictures[this.#number];
  }

  get #pins() {
    return this.#entries.find((entry) => entry.fingerprint === this.#picture?.fingerprint)?.points ?? {};
  }

  get #others() {
    return this.#entries.filter((entry) => entry.fingerprint !== this.#picture?.fingerprint);
  }

  #turnTo(number, before) {
    this.#number = number % this.#pictures.length;
    const { layers, points, fingerprint } = this.#picture;
    this.layers.replaceChildren();
    for (const { box: [x, y, right, bottom], file } of layers) {
      const place = { x, y, width: right - x, height: bottom - y, preserveAspectRatio: "none" };
      svg("image", this.layers, { ...place, href: this.urlOf(file) });
    }
    this.handles.replaceChildren();
    for (const name of Object.keys(points)) {
      svg("title", svg("circle", this.handles, { "data-pin": name })).textContent = name.replaceAll("_", " ");
    }
    if (fingerprint !== before) this.#view = this.#headView();
    this.#draw();
  }

  #headView() {
    const [xs, ys] = [0, 1].map((axis) => Object.values(this.#picture.points).map((point) => point[axis]));
    const [left, top] = [Math.min(...xs), Math.min(...ys)];
    const [width, height] = [Math.max(...xs) - left, Math.max(...ys) - top];
    return this.#picture.found ? [left - width / 8, top - height / 8, width * 1.25, height * 1.25] : this.#picture.layers[0].box;
  }

  #fit() {
    const head = this.#headView();
    this.#view = String(this.#view) === String(head) ? this.#picture.layers[0].box : head;
    this.#draw();
  }

  #draw() {
    const picture = this.#picture, pins = this.#pins, count = Object.keys(pins).length;
    const points = { ...picture?.points, ...pins };
    this.stage.setAttribute("viewBox", this.#view.join(" "));
    const { clientWidth, clientHeight } = this.stage;
    const pixel = Math.max(this.#view[2] / (clientWidth || 1), this.#view[3] / (clientHeight || 1));
    for (const handle of this.handles.children) {
      const [cx, cy] = points[handle.dataset.pin];
      for (const [name, value] of Object.entries({ cx, cy, r: HANDLE_RADIUS * pixel })) handle.setAttribute(name, value);
      handle.classList.toggle("pinned", handle.dataset.pin in pins);
    }
    this.lines.replaceChildren();
    for (const outline of picture ? OUTLINES : []) {
      svg("polyline", this.lines, { points: outline.map((name) => points[name]).join(" ") });
    }

    this.undoButton.disabled = !this.#history.length;
    this.resetButton.disabled = this.saveButton.disabled = !this.text;
    this.fitButton.disabled = !picture;
    this.nextButton.hidden = this.#pictures.length < 2;
    this.nextButton.textContent = `${this.#number + 1}/${this.#pictures.length}`;
    let hint = count ? `${count} pinned. Right-click one to release it.` : "Drag a point to pin it. Scroll to zoom.";
    if (!picture) hint = "Press Find to see the points.";
    else if (!picture.found && count < 3) hint = "No face found. Drag at least 3 points into place.";
    const others = this.#others.length;
    this.status.textContent = others ? `${hint} Pins are kept for ${others} picture${others > 1 ? "s" : ""} not shown.` : hint;
  }

  #setPins(points) {
    const own = Object.keys(points).length ? [{ fingerprint: this.#picture.fingerprint, points }] : [];
    const pictures = [...this.#others, ...own];
    this.load(pictures.length ? JSON.stringify({ version: VERSION, pictures }) : "");
  }

  #commit(before) {
    if (this.text === before) return;
    this.#history.push(before);
    this.#draw();
    this.onChange();
  }

  #undo() {
    this.load(this.#history.pop());
    this.onChange();
  }

  #reset() {
    const before = this.text;
    if (Object.keys(this.#pins).length) this.#setPins({});
    else this.load("");
    this.#commit(before);
  }

  #release(event) {
    if (!event.target.dataset.pin) return;
    event.preventDefault();
    event.stopPropagation();
    const before = this.text, pins = { ...this.#pins };
    delete pins[event.target.dataset.pin];
    this.#setPins(pins);
    this.#commit(before);
  }

  #at(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.stage.getScreenCTM().inverse());
  }

  // A handle is pinned where it is dropped; the picture itself pans.
  #drag(down) {
    if (!this.#picture || down.button !== 0) return;
    down.stopPropagation();
    const name = down.target.dataset.pin, before = this.text, grabbed = this.#at(down);
    const start = this.#pins[name] ?? this.#picture.points[name];
    const size = this.#picture.layers[0].box.slice(2);
    const move = (event) => {
      const now = this.#at(event), step = [now.x - grabbed.x, now.y - grabbed.y];
      if (name) {
        const place = start.map((from, axis) => Math.min(Math.max(from + step[axis], -size[axis]), 2 * size[axis]));
        this.#setPins({ ...this.#pins, [name]: place.map((value) => Math.round(value * 100) / 100) });
      } else {
        this.#view = this.#view.map((value, index) => value - (step[index] ?? 0));
        this.#draw();
      }
    };
    const drop = () => {
      this.stage.removeEventListener("pointermove", move);
      this.#commit(before);
    };
    this.stage.setPointerCapture(down.pointerId);
    this.stage.addEventListener("pointermove", move);
    this.stage.addEventListener("lostpointercapture", drop, { once: true });
  }

  #zoom(event) {
    if (!this.#picture) return;
    event.preventDefault();
    event.stopPropagation();
    const { x, y } = this.#at(event), [left, top, width, height] = this.#view;
    const widest = 3 * Math.max(...this.#picture.layers[0].box);
    const factor = Math.min(Math.max(Math.exp(event.deltaY / 500), 16 / width), widest / width);
    this.#view = [x + (left - x) * factor, y + (top - y) * factor, width * factor, height * factor];
    this.#draw();
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.text], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: "pins.json" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }
}
