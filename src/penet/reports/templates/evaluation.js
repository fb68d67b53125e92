const MOST_EXAMPLES = 24;
const MOST_DOUBTS = 120;
const MOST_CAPTIONS = 40; // in view
const CAPTIONED = 36; // pixels of the screen, from which a box has room for its name
const DOUBTED = data.kinds.length; // the last choice of the filter by kind

for (const photo of data.photos) {
  photo.errors = photo.errors.map(([kind, label, detection, doubt], index) => {
    const [truth, found] = [photo.true[label], photo.found[detection]];
    return { photo, kind, truth, found, doubt, box: (found ?? truth).slice(0, 4), label: (truth ?? found)[4], crop: photo.crops[index] };
  });
}

function describe({ kind, truth, found }) {
  const names = new Set([truth, found].filter(Boolean).map((box) => data.names[box[4]]));
  return `${data.kinds[kind]}: ${[...names].join(" taken for ")}`;
}

function passes({ kind, truth, found, doubt }) {
  const ofClass = filterOf(byId("class"));
  const ofKind = Number(byId("kind").value) === DOUBTED ? doubt : filterOf(byId("kind"))(kind);
  return ofKind && [truth, found].some((box) => box && ofClass(box[4]));
}

const stage = new Stage("photo", { downward: true, background: "#30343a" });
const boxes = (line_color, more = {}) => stage.layer("block", ["x", "y", "width", "height"], { fill_color: null, line_color, line_width: 1.5, ...more });
const draw = {
  frame: boxes(null, { fill_color: "#666c75" }),
  pictures: stage.layer("image_url", ["url", "x", "y", "w", "h"], { anchor: "center" }),
  ignored: boxes("#ffc400", { line_dash: "dashed" }),
  true: boxes("#2bff64"),
  found: boxes("#ff3df0"),
  fault: boxes("#ff2a1f", { line_width: 2 }),
  chosen: boxes("#fff", { line_width: 3 }),
  captions: stage.layer("text", ["x", "y", "text", "text_color", "text_baseline"], { text_font_size: "12px", background_fill_color: "#000", background_fill_alpha: 0.65 }),
};
const originals = new Map(); // files, by each ending of their path
let open; // a photo
let chosen; // one of its errors

function drawView() {
  const place = ([x, y, width, height]) => ({ x, y, width, height });
  const ofClass = filterOf(byId("class"));
  const errors = byId("show-fault").checked ? open.errors.filter(passes) : [];
  const involved = new Set(errors.flatMap(({ truth, found }) => [truth, found]));
  const [truths, founds] = ["true", "found"].map((layer) => (byId(`show-${layer}`).checked ? open[layer].filter((box) => ofClass(box[4]) || involved.has(box)) : []));
  const around = ([x, y, width, height], pixels) => place([x - pixels * stage.step, y - pixels * stage.step, width + 2 * pixels * stage.step, height + 2 * pixels * stage.step]);
  draw.ignored(open.ignored.map(place));
  draw.true(truths.map(place));
  draw.found(founds.map(place));
  draw.fault(errors.map(({ box }) => around(box, 2)));
  draw.chosen(chosen ? [around(chosen.box, 6)] : []);
  const seen = [...truths, ...founds].filter(([x, y, width, height]) => Math.max(width, height) > CAPTIONED * stage.step && stage.holds(x, y));
  const named = [...new Set([...(seen.length <= MOST_CAPTIONS ? seen : []), chosen?.truth, chosen?.found])].filter(Boolean);
  draw.captions(named.map(([x, y, , height, label, score]) => (score === undefined
    ? { x, y: y - 8 * stage.step, text: data.names[label], text_color: "#2bff64", text_baseline: "bottom" }
    : { x, y: y + height + 8 * stage.step, text: `${data.names[label]} ${score.toFixed(2)}`, text_color: "#ff9df7", text_baseline: "top" })));
}

/** Boxes refer to the pixels as stored, so the browser must not turn an original by its EXIF tag. */
async function originalOf(photo) {
  const file = originals.get(photo.name);
  if (!file) return null;
  const image = element("img", { src: URL.createObjectURL(file) });
  const canvas = document.body.appendChild(element("canvas", { width: photo.size[0], height: photo.size[1], style: "image-orientation: none; position: fixed; visibility: hidden" }));
  try {
    await image.decode();
    canvas.getContext("2d").drawImage(image, 0, 0, ...photo.size);
    return canvas.toDataURL("image/jpeg");
  } catch {
    return null; // a TIFF, say
  } finally {
    canvas.remove();
    URL.revokeObjectURL(image.src);
  }
}

async function drawPictures(photo) {
  const original = await originalOf(photo);
  if (photo !== open) return;
  const parts = [[[0, 0, ...photo.size], original ?? photo.uri], ...(original ? [] : Object.values(photo.crops))];
  draw.frame([{ x: 0, y: 0, width: photo.size[0], height: photo.size[1] }]);
  draw.pictures(parts.filter(([, url]) => url).map(([[x, y, w, h], url]) => ({ url, x: x + w / 2, y: y + h / 2, w, h })));
  byId("remark").textContent = original ? "The original photo." : photo.uri ? "" : "This page does not hold the photo. Choose “Use the original photos” to see it.";
}

function openPhoto(photo) {
  [open, chosen] = [photo, null];
  byId("name").textContent = photo.name;
  markChosen(byId("photos"), photo.row);
  const errors = photo.errors.filter(passes).sort(worstFirst);
  lazyRows(byId("errors").tBodies[0], errors, (error) => (error.row = element("tr", { class: "pick", onclick: () => goTo(error) }, cell(describe(error)), cell(Math.round(Math.max(...error.box.slice(2)))), cell(error.found?.[5]))));
  stage.fit([0, 0, ...photo.size]);
  drawPictures(photo);
  drawView();
}

function choose(error) {
  chosen = error;
  markChosen(byId("errors"), error.row);
  drawView();
}

function goTo(error) {
  if (error.photo !== open) openPhoto(error.photo);
  const [x, y, width, height] = error.box;
  const margin = 70 + Math.max(width, height) / 2;
  stage.fit([x - margin, y - margin, x + width + margin, y + height + margin]);
  choose(error);
  byId("photo").scrollIntoView({ block: "nearest" });
}

function clicked(x, y) {
  const slack = 4 * stage.step;
  const holds = ({ box: [left, top, width, height] }) => x > left - slack && x < left + width + slack && y > top - slack && y < top + height + slack;
  const [smallest] = open.errors.filter(passes).filter(holds).sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
  if (smallest) choose(smallest);
}

const worstFirst = (a, b) => (b.found?.[5] ?? 0) - (a.found?.[5] ?? 0) || b.box[2] * b.box[3] - a.box[2] * a.box[3];

/** An error's own crop, or else a part of its photo. */
function exampleOf(error, caption) {
  const { photo, truth, found, box: [x, y, width, height] } = error;
  const margin = 40 + 0.15 * Math.max(width, height);
  const shown = error.crop?.[0] ?? [x - margin, y - margin, width + 2 * margin, height + 2 * margin];
  const [view, uri] = error.crop ?? [[0, 0, ...photo.size], photo.uri];
  const isNear = ([left, top, across, down]) => left < shown[0] + shown[2] && left + across > shown[0] && top < shown[1] + shown[3] && top + down > shown[1];
  const shapes = photo.true.filter(isNear).map((box) => [box, box === truth && !found ? "fault" : "true", data.names[box[4]]]);
  if (found) shapes.push([found, "fault", data.names[found[4]]]);
  const figure = figureOf([caption + (found ? `, ${found[5].toFixed(2)}` : ""), view, uri, shapes], shown);
  figure.classList.add("pick");
  figure.onclick = () => goTo(error);
  return figure;
}

/** Classes and kinds take turns, so that the large objects of one do not hide the many of another. */
function examplesAmong(errors, most, groupOf = ({ label, kind }) => `${label} ${kind}`) {
  const groups = Map.groupBy(errors, groupOf).values();
  const turns = [...groups].flatMap((own) => own
    .sort((a, b) => Boolean(b.crop) - Boolean(a.crop) || worstFirst(a, b))
    .slice(0, most)
    .map((error, rank) => [(rank + 0.5) / Math.sqrt(own.length), error]));
  return turns.sort(([a], [b]) => a - b).slice(0, most).map(([, error]) => error);
}

function filter() {
  const isAll = byId("class").value < 0 && byId("kind").value < 0;
  const ranked = data.photos
    .map((photo) => ({ photo, errors: photo.errors.filter(passes) }))
    .filter(({ errors }) => isAll || errors.length)
    .sort((a, b) => b.errors.length - a.errors.length);
  lazyRows(byId("photos").tBodies[0], ranked, ({ photo, errors }) => (photo.row = element("tr", { class: "pick", onclick: () => openPhoto(photo) }, cell(photo.name), cell(errors.length))));
  const errors = ranked.flatMap((entry) => entry.errors);
  const rest = data.photos.length < IMAGES ? ` This page lists the worst ${data.photos.length} of the ${IMAGES} photos.` : "";
  byId("count").textContent = `${errors.length} errors in ${ranked.filter((entry) => entry.errors.length).length} photos.${rest}`;
  const pictured = errors.filter(({ photo }) => photo.uri);
  byId("examples").replaceChildren(...examplesAmong(pictured, MOST_EXAMPLES).map((error) => exampleOf(error, describe(error))));
  const doubted = examplesAmong(pictured.filter(({ doubt }) => doubt), MOST_DOUBTS, ({ doubt }) => doubt);
  byId("doubts").replaceChildren(...doubted.map((error) => exampleOf(error, `${error.doubt}? ${describe(error).split(": ").slice(1).join(": ")}`)));
  openPhoto(ranked[0]?.photo ?? open);
}

function curves() {
  const plot = chart({ x_axis_label: "recall", y_axis_label: "precision", x_range: [0, 101], y_range: [0, 101] });
  const lines = data.curves.map(([label, ys]) => ({ xs: ys.map((_, recall) => recall), ys, name: data.names[label], colour: rgb(colourOf(label, 42)) }));
  addLines(plot, lines, "recall", "precision");
  byId("legend").append(...(lines.length <= 30 ? lines.map(({ name, colour }) => key(name, colour)) : ["Hover over a curve for its class."]));
  return show(plot, "curves");
}

start(async () => {
  fillSelect(byId("class"), data.names, filter);
  fillSelect(byId("kind"), [...data.kinds, "likely wrong label"], filter);
  for (const layer of ["true", "found", "fault"]) byId(`show-${layer}`).onchange = drawView;
  byId("whole").onclick = () => stage.fit([0, 0, ...open.size]);
  byId("originals").onclick = () => byId("folder").click();
  byId("folder").onchange = ({ target }) => {
    for (const file of target.files) {
      const parts = file.webkitRelativePath.split("/");
      parts.forEach((_, index) => originals.set(parts.slice(index).join("/"), file));
    }
    drawPictures(open);
  };
  byId("classes").onclick = ({ target }) => {
    if (!target.dataset.pick) return;
    [byId("class").value, byId("kind").value] = target.dataset.pick.split(" ");
    filter();
    byId("browser").scrollIntoView();
  };
  await stage.start(drawView, clicked);
  filter();
  await curves();
});
