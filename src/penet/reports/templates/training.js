/** Adds a chart with its title and legend, and returns the id of its place. */
function frame(parent, title, lines) {
  const id = `chart-${document.querySelectorAll(".chart").length}`;
  const keys = lines.length <= 30 ? lines.map(({ name, colour }) => key(name, colour)) : ["Hover over a curve for its class."];
  parent.append(element("figure", {}, element("h3", {}, title), element("div", { id, class: "chart" }), element("p", { class: "legend" }, ...keys)));
  return id;
}

const coloured = (lines) => lines.map((line, index) => ({ ...line, colour: rgb(colourOf(index, 42)) }));

/** Validations are few, so each gets a dot. */
function curves({ title, lines }, lastStep) {
  const own = coloured(lines);
  const highest = Math.max(...own.map(({ ys }) => Math.max(...ys))) || 1;
  const plot = chart({ x_axis_label: "step", x_range: [0, 1.03 * lastStep], y_range: [0, 1.05 * highest] });
  addLines(plot, own, "step", "value");
  const dots = own.filter(({ xs }) => xs.length < 20).flatMap(({ xs, ys, colour, name }) => xs.map((x, index) => ({ x, y: ys[index], colour, name })));
  const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(["x", "y", "colour", "name"].map((name) => [name, dots.map((dot) => dot[name])])) });
  const drawn = plot.scatter({ x: { field: "x" }, y: { field: "y" }, fill_color: { field: "colour" }, line_color: null, size: 7, source });
  if (own.every(({ xs }) => xs.length < 2)) plot.add_tools(new Bokeh.HoverTool({ renderers: [drawn], tooltips: [["", "@name"], ["value", "@y"]], limit: 3 }));
  plot.add_layout(new Bokeh.Span({ location: data.bestStep, dimension: "height", line_dash: "dashed", line_color: "#889" }));
  return show(plot, frame(byId("charts"), title, own));
}

function sizes() {
  const edges = data.sizeEdges;
  const lines = coloured(Object.entries(data.sizes).map(([name, shares]) => {
    const bins = shares.map((share, index) => [share, edges[index], edges[index + 1]]).slice(shares.findIndex(Boolean), shares.findLastIndex(Boolean) + 1);
    return { name, xs: [bins[0][1], ...bins.flatMap(([, ...ends]) => ends), bins.at(-1)[2]], ys: [0, ...bins.flatMap(([share]) => [share, share]), 0] };
  }));
  const plot = chart({ x_axis_type: "log", x_axis_label: "size (px)", y_axis_label: "% of the split's boxes" });
  plot.xaxis.ticker = new Bokeh.FixedTicker({ ticks: edges.filter((_, index) => index % 2 === 0) });
  plot.xaxis.formatter = new Bokeh.BasicTickFormatter();
  addLines(plot, lines, "size", "%");
  return show(plot, frame(byId("sizes"), "Box sizes", lines));
}

start(async () => {
  const lastStep = Math.max(1, ...data.charts.map(({ lines }) => lines[0].xs.at(-1)));
  for (const one of data.charts) await curves(one, lastStep);
  if (byId("sizes")) await sizes();
});
