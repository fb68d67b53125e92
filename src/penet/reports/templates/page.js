// What every page shares. Users' text enters the page only through `element`, and so only as text.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "image", "rect", "title"].includes(tag);
  const made = document.createElementNS(`http://www.w3.org/${isSvg ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child !== null && child !== undefined));
  return made;
}

const cell = (value) => element("td", { class: typeof value === "number" ? "number" : "" }, value);
const key = (text, colour) => element("span", { class: "key", style: `--colour: ${colour}` }, text);
const colourOf = (index, light = 60) => `hsl(${(190 + 137.5 * index) % 360} 90% ${light}%)`;
const rgb = (colour) => element("i", { style: `color: ${colour}` }).style.color; // Bokeh reads no hsl()

/** A `Picture` of reports/pictures.py. `shown` is the part to show, where that is not all of it. */
function figureOf([name, view, uri, shapes], shown = view) {
  const place = ([x, y, width, height]) => ({ x, y, width: Math.max(width, 1), height: Math.max(height, 1) });
  const boxes = shapes.map(([box, style, text]) => element("rect", { ...place(box), class: style }, element("title", {}, text)));
  const image = element("image", { ...place(view), href: uri, preserveAspectRatio: "none" });
  const inner = element("svg", { ...place(shown), viewBox: shown.join(" ") }, image, ...boxes);
  return element("figure", {}, element("svg", { viewBox: shown.join(" ") }, inner), element("figcaption", {}, name));
}

function fillSelect(select, texts, onchange) {
  texts.forEach((text, index) => select.append(element("option", { value: index }, text)));
  select.onchange = onchange;
}

/** Whether `index` passes a select whose first option stands for all. */
function filterOf(select) {
  const chosen = Number(select.value);
  return (index) => chosen < 0 || index === chosen;
}

/** Rows are added as they are scrolled to, so a long table costs nothing. Printing adds up to 2,000. */
function lazyRows(body, items, rowOf) {
  const pane = body.closest(".scroll, .side");
  const add = (count) => body.append(...items.slice(body.rows.length, body.rows.length + count).map(rowOf));
  body.replaceChildren();
  add(100);
  pane.scrollTop = 0;
  pane.onscroll = () => pane.scrollTop + 2 * pane.clientHeight > pane.scrollHeight && add(100);
  pane.onprint = () => add(Math.max(0, 2000 - body.rows.length));
}

function markChosen(body, row) {
  body.querySelector(".chosen")?.classList.remove("chosen");
  row?.classList.add("chosen");
}

const views = {}; // Bokeh's, by the id of the element that holds each

async function show(plot, id) {
  plot.toolbar.logo = null;
  const view = (views[id] = await Bokeh.Plotting.show(plot, byId(id)));
  byId(id).after(element("img", { class: "printed", alt: "" }));
  return view;
}

function chart(options) {
  const plot = Bokeh.Plotting.figure({ sizing_mode: "stretch_both", tools: "pan,box_zoom,reset", ...options });
  plot.toolbar.autohide = true;
  return plot;
}

/** Lines, with a `name` and a `colour` each. Hovering over one gives its name and values. */
function addLines(plot, lines, x, y) {
  const columns = Object.fromEntries(["xs", "ys", "name", "colour"].map((name) => [name, lines.map((line) => line[name])]));
  const source = new Bokeh.ColumnDataSource({ data: columns });
  const drawn = plot.multi_line({ xs: { field: "xs" }, ys: { field: "ys" }, line_color: { field: "colour" }, line_width: 2, source });
  plot.add_tools(new Bokeh.HoverTool({ renderers: [drawn], tooltips: [["", "@name"], [x, "$snap_x{0.[00]}"], [y, "$snap_y"]], limit: 3 }));
}

/** A plot of a map or a photo that pans and zooms, with both axes at one scale. */
class Stage {
  constructor(id, { downward = false, background }) {
    this.id = id;
    this.downward = downward;
    const zoom = new Bokeh.WheelZoomTool({ maintain_focus: false, speed: 1 / 400 });
    this.plot = Bokeh.Plotting.figure({
      sizing_mode: "stretch_both",
      x_range: new Bokeh.Range1d({ start: 0, end: 1 }),
      y_range: new Bokeh.Range1d({ start: 0, end: 1 }),
      x_axis_type: null,
      y_axis_type: null,
      min_border: 0,
      outline_line_color: null,
      background_fill_color: background,
      toolbar_location: null,
      lod_threshold: null,
      tools: [new Bokeh.PanTool(), zoom],
    });
    this.plot.toolbar.active_scroll = zoom;
  }

  /** Adds a layer of glyphs, whose `fields` come from the source that it returns. */
  layer(glyph, fields, fixed = {}) {
    const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(fields.map((field) => [field, []])) });
    const bound = Object.fromEntries(fields.map((field) => [field, { field }]));
    this.plot[glyph]({ ...bound, ...fixed, source });
    return (rows) => (source.data = Object.fromEntries(fields.map((field) => [field, rows.map((row) => row[field])])));
  }

  /** `onview` follows each change of the view. `onclick` gets a place. */
  async start(onview, onclick) {
    await show(this.plot, this.id);
    let waiting;
    const changed = () => {
      clearTimeout(waiting);
      waiting = setTimeout(onview, 60);
    };
    this.plot.x_range.change.connect(changed);
    this.plot.y_range.change.connect(changed);
    const holder = byId(this.id);
    let down;
    holder.addEventListener("pointerdown", (event) => (down = event), true);
    holder.addEventListener("pointerup", (event) => {
      if (down && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < 5) onclick(...this.placeOf(event));
    }, true);
    new ResizeObserver(() => this.step && !matchMedia("print").matches && this.centre(...this.middle, this.step)).observe(holder);
  }

  get size() {
    return [byId(this.id).clientWidth, byId(this.id).clientHeight];
  }

  get middle() {
    return [this.plot.x_range, this.plot.y_range].map((range) => (range.start + range.end) / 2);
  }

  /** The length of a pixel of the screen. */
  get step() {
    return this.width && (this.plot.x_range.end - this.plot.x_range.start) / this.width;
  }

  placeOf({ clientX, clientY }) {
    const { left, top, width, height } = byId(this.id).getBoundingClientRect();
    const [x, y] = this.middle;
    return [x + (clientX - left - width / 2) * this.step, y + (clientY - top - height / 2) * this.step * (this.downward ? 1 : -1)];
  }

  holds(x, y) {
    const [width, height] = this.size;
    return Math.abs(x - this.middle[0]) < (width / 2) * this.step && Math.abs(y - this.middle[1]) < (height / 2) * this.step;
  }

  centre(x, y, step) {
    const [width, height] = this.size;
    if (!width || !height) return;
    const down = (height / 2) * step * (this.downward ? 1 : -1);
    this.width = width;
    this.plot.x_range.setv({ start: x - (width / 2) * step, end: x + (width / 2) * step });
    this.plot.y_range.setv({ start: y + down, end: y - down });
  }

  zoom(factor) {
    this.centre(...this.middle, this.step / factor);
  }

  fit([x1, y1, x2, y2]) {
    const [width, height] = this.size;
    this.centre((x1 + x2) / 2, (y1 + y2) / 2, Math.max((x2 - x1) / width, (y2 - y1) / height));
  }
}

addEventListener("beforeprint", () => {
  for (const [id, view] of Object.entries(views)) byId(id).nextElementSibling.src = view.export().canvas.toDataURL();
  for (const pane of document.querySelectorAll(".scroll")) pane.onprint?.();
  for (const details of document.querySelectorAll("header details")) details.open = true;
});

for (const strip of document.querySelectorAll("[data-strip]")) {
  strip.append(...data.strips[strip.dataset.strip].map((picture) => figureOf(picture)));
}

/** Runs a page's own start, and then marks the page as ready. */
const start = (begin) => begin().then(() => (document.body.dataset.ready = true));
