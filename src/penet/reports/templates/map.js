const MOST_OUTLINES = 1500; // in view
const MOST_KEYS = 14;
const REACH = 14; // pixels around a click

const objects = data.objects.map(([id, label, status, x, y, facts], index) => ({ id, label, status, x, y, facts, index }));
const hasStatus = data.statuses.some(Boolean);
const colours = {
  class: data.classes.map((_, index) => rgb(colourOf(index))),
  status: data.statusColours.map((colour, index) => colour ?? rgb(colourOf(index))),
};
const groupOf = (one) => (byId("colour").value === "class" ? one.label : one.status);
const rings = (own, x = 0, y = 0) => own.map((ring) => ({
  xs: ring.filter((_, index) => index % 2 === 0).map((value) => value + x),
  ys: ring.filter((_, index) => index % 2 === 1).map((value) => value + y),
}));

const stage = new Stage("map", { background: "#eceff3" });
const caption = { text_font_size: "12px", text_color: "#fff", background_fill_color: "#000", background_fill_alpha: 0.6, padding: [2, 0] };
const draw = {
  backdrops: stage.layer("image_url", ["url", "x", "y", "w", "h", "angle"], { anchor: "center" }),
  zoneEdges: stage.layer("patches", ["xs", "ys"], { fill_color: null, line_color: "#000", line_alpha: 0.6, line_width: 4 }),
  zones: stage.layer("patches", ["xs", "ys"], { fill_color: null, line_color: "#fff", line_width: 2 }),
  looks: stage.layer("ray", ["x", "y", "angle", "length"], { line_color: "#222" }),
  cameras: stage.layer("scatter", ["x", "y"], { marker: "square", size: 6, fill_color: "#fff", line_color: "#222" }),
  outlines: stage.layer("patches", ["xs", "ys", "line_color"], { fill_color: null, line_width: 2 }),
  dots: stage.layer("scatter", ["x", "y", "fill_color", "size"], { line_color: "#111", line_width: 0.7 }),
  chosen: stage.layer("scatter", ["x", "y"], { size: 26, fill_color: null, line_color: "#ffe600", line_width: 3 }),
  ids: stage.layer("text", ["x", "y", "text"], { ...caption, x_offset: 8, y_offset: -4 }),
  zoneNames: stage.layer("text", ["x", "y", "text"], { ...caption, text_font_size: "14px", text_font_style: "bold", text_baseline: "top" }),
};
stage.plot.add_layout(new Bokeh.ScaleBar({ range: stage.plot.x_range, unit: "m", location: "bottom_left", bar_length: 0.15, border_line_color: null }));
let shown = objects;

/** The backdrops, and the objects that are near them. A stray mark stays where it is, out of this view. */
function site() {
  const corners = data.backdrops.flatMap(([, [x, y], [width, height], angle]) => {
    const [cos, sin] = [Math.abs(Math.cos(angle)), Math.abs(Math.sin(angle))];
    return [-0.5, 0.5].map((way) => ({ x: x + way * (width * cos + height * sin), y: y + way * (width * sin + height * cos) }));
  });
  const around = (points) => points.reduce(
    ([x1, y1, x2, y2], { x, y }) => [Math.min(x1, x), Math.min(y1, y), Math.max(x2, x), Math.max(y2, y)],
    [Infinity, Infinity, -Infinity, -Infinity],
  );
  const grown = ([x1, y1, x2, y2], share, least) => {
    const margin = Math.max(least, share * Math.max(x2 - x1, y2 - y1));
    return [x1 - margin, y1 - margin, x2 + margin, y2 + margin];
  };
  const known = corners.length ? corners : data.cameras.map(([x, y]) => ({ x, y }));
  const [x1, y1, x2, y2] = grown(around(known), 0.25, corners.length ? 0 : 300);
  return grown(around([...known, ...objects.filter(({ x, y }) => x > x1 && x < x2 && y > y1 && y < y2)]), 0.02, 1);
}

/** What depends on the view. An id is left out where another has its place. */
function drawView() {
  const step = stage.step;
  const [left, bottom] = [stage.plot.x_range.start, stage.plot.y_range.start];
  const [right, top] = [stage.plot.x_range.end, stage.plot.y_range.end];
  const seen = shown.filter(({ x, y }) => x > left && x < right && y > bottom && y < top);
  const palette = colours[byId("colour").value];
  const isLarge = (one) => data.outlines[one.index][0]?.some((offset) => Math.abs(offset) > 6 * step);
  const outlined = new Set(seen.length > MOST_OUTLINES ? [] : seen.filter(isLarge));
  const size = seen.length > 3000 ? 4 : seen.length > 400 ? 7 : 11;
  draw.dots(shown.map((one) => ({ x: one.x, y: one.y, fill_color: palette[groupOf(one)], size: outlined.has(one) ? 5 : size })).reverse());
  draw.outlines([...outlined].flatMap((one) => rings(data.outlines[one.index], one.x, one.y).map((ring) => ({ ...ring, line_color: palette[groupOf(one)] }))));
  const named = [];
  for (const one of byId("ids").checked && seen.length <= 600 ? seen : []) {
    const covers = (other) => Math.abs(other.y - one.y) < 15 * step && Math.abs(other.x - one.x) < (14 + 7 * (other.x < one.x ? other.text : one.id).length) * step;
    if (!named.some(covers)) named.push({ x: one.x, y: one.y, text: one.id });
  }
  draw.ids(named);
  const cameras = byId("cameras").checked ? data.cameras : [];
  const looks = cameras.map(([x, y, east, north]) => ({ x, y, angle: Math.atan2(north, east), length: (1 + 16 * Math.hypot(east, north)) * step }));
  draw.cameras(looks);
  draw.looks(looks);
}

const headings = ["id", "class", ...(hasStatus ? ["status"] : []), ...data.columns];
const valuesOf = (one) => [one.id, data.classes[one.label], ...(hasStatus ? [data.statuses[one.status]] : []), ...one.facts];
let order = () => 0;

function filter() {
  const [ofClass, ofStatus] = [filterOf(byId("class")), filterOf(byId("status"))];
  const sought = byId("search").value.trim().toLowerCase();
  shown = objects.filter((one) => ofClass(one.label) && ofStatus(one.status) && one.id.toLowerCase().includes(sought));
  byId("count").textContent = `${shown.length} of ${objects.length} shown`;
  const by = byId("colour").value;
  const groups = [...Map.groupBy(shown, groupOf)].sort((a, b) => b[1].length - a[1].length).slice(0, MOST_KEYS);
  byId("legend").replaceChildren(...groups.map(([index]) => key(data[by === "class" ? "classes" : "statuses"][index] || "other", colours[by][index])));
  lazyRows(byId("objects").tBodies[0], shown.toSorted(order), (one) => element("tr", { class: "pick", onclick: () => goTo(one) }, ...valuesOf(one).map(cell)));
  drawView();
}

function sortBy(column) {
  const way = order.column === column ? -order.way : 1;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const between = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : compare(a ?? "", b ?? ""));
  order = Object.assign((a, b) => way * between(valuesOf(a)[column], valuesOf(b)[column]), { column, way });
  filter();
}

function choose(one) {
  draw.chosen([one]);
  const facts = valuesOf(one).map((value, index) => [headings[index].replaceAll("_", " "), value]).slice(2);
  const pictures = data.pictures[one.index];
  const sketch = data.sketches[one.index];
  const keys = ["kept", "removed"].map((style) => element("span", { class: `key ${style}` }, style));
  byId("details").classList.remove("empty");
  byId("details").replaceChildren(
    element("h3", {}, `${data.classes[one.label]} ${one.id}`),
    pictures.length ? element("div", { class: "strip" }, ...pictures.map((picture) => figureOf(picture))) : element("p", { class: "quiet" }, "This page has no photo of it."),
    sketch ? element("figure", {}, element("img", { src: sketch, alt: "" }), element("figcaption", {}, "Its points from the front, the side and above: ", ...keys)) : "",
    element("dl", {}, ...facts.filter(([, value]) => value !== null && value !== "").flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
  );
}

function goTo(one) {
  const reach = Math.max(2, ...data.outlines[one.index].flat().map(Math.abs));
  stage.centre(one.x, one.y, Math.min(stage.step, reach / 15));
  choose(one);
  byId("map").scrollIntoView({ block: "nearest" });
}

/** The nearest object, if its dot or its outline is under the pointer. */
function clicked(x, y) {
  const away = (one) => Math.hypot(one.x - x, one.y - y);
  const reach = (one) => Math.max(REACH * stage.step, ...data.outlines[one.index].flat().map(Math.abs));
  const [nearest] = shown.filter((one) => away(one) < reach(one)).sort((a, b) => away(a) - away(b));
  if (nearest) choose(nearest);
}

start(async () => {
  fillSelect(byId("class"), data.classes, filter);
  fillSelect(byId("status"), data.statuses.map((status) => status || "other"), filter);
  byId("status").parentElement.hidden = byId("colour").parentElement.hidden = !hasStatus;
  byId("colour").value = data.statuses.length > 1 && data.statusColours.every(Boolean) ? "status" : "class";
  byId("colour").onchange = byId("search").oninput = filter;
  byId("search").onkeydown = ({ key, target }) => key === "Enter" && shown.length && goTo(shown.find((one) => one.id === target.value.trim()) ?? shown[0]);
  byId("ids").onchange = byId("cameras").onchange = drawView;
  byId("in").onclick = () => stage.zoom(2);
  byId("out").onclick = () => stage.zoom(0.5);
  byId("whole").onclick = () => stage.fit(site());
  byId("objects").tHead.rows[0].append(...headings.map((text, column) => {
    const isNumber = objects.some((one) => typeof valuesOf(one)[column] === "number");
    return element("th", { class: isNumber ? "pick number" : "pick", onclick: () => sortBy(column) }, text.replaceAll("_", " "));
  }));
  byId("cameras").checked = !data.backdrops.length;
  draw.backdrops(data.backdrops.map(([url, [x, y], [w, h], angle]) => ({ url, x, y, w, h, angle })));
  const zones = data.zones.map(([text, own]) => ({ text, own: rings(own) })).filter(({ own }) => own.length);
  draw.zoneEdges(zones.flatMap(({ own }) => own));
  draw.zones(zones.flatMap(({ own }) => own));
  draw.zoneNames(zones.slice(0, 60).map(({ text, own: [{ xs, ys }] }) => {
    const corner = xs.reduce((best, x, index) => (ys[index] - x > ys[best] - xs[best] ? index : best), 0);
    return { text, x: xs[corner], y: ys[corner] };
  }));
  await stage.start(drawView, clicked);
  stage.fit(site());
  filter();
});
