"use strict";
(() => {
  const $ = (id) => document.getElementById(id);
  const data = JSON.parse($("explorer-data").textContent);
  const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;
  const count = data.names.length, places = new Float32Array(bytes(data.map));
  const latent = new Int16Array(bytes(data.latent.values)), dims = data.latent.dims;
  const columns = new Map(data.columns.map(([name, column]) => {
    if (column.levels) return [name, { levels: column.levels, codes: new Int32Array(bytes(column.codes)) }];
    const buffer = bytes(column.numbers);
    return [name, { numbers: new (buffer.byteLength === 8 * column.size ? Float64Array : Float32Array)(buffer) }];
  }));
  const slots = new Map(data.pictured.map((row, slot) => [row, slot]));
  const sheets = data.sheets.map((src) => Object.assign(new Image(), { src }));
  const canvas = $("map"), context = canvas.getContext("2d"), side = canvas.width;
  const GREY = "#9aa0a8", RAMP = ["#00224e", "#233e6c", "#4c556c", "#6c6e72", "#8e8978", "#b1a570", "#d9c55c", "#f0d020"];
  let colours = [], base = null, shown = 0, held = false, near = [], drag = null;

  // Every name and value reaches the page through textContent, so none is ever read as HTML.
  const element = (tag, text = "", ...children) => {
    const node = Object.assign(document.createElement(tag), { textContent: text });
    node.append(...children);
    return node;
  };
  const number = (value) => Number.isNaN(value) ? "" : String(Number.isInteger(value) ? value : +value.toPrecision(7));

  const ends = [0, 1].map((axis) => places.filter((_, i) => i % 2 === axis).sort()).map((v) => [v[0], v.at(-1)]);
  const view = {
    scale: 0.92 * side / (Math.max(...ends.map(([low, high]) => high - low)) || 1),
    centre: ends.map(([low, high]) => (low + high) / 2),
  };
  const screenX = (i) => side / 2 + (places[2 * i] - view.centre[0]) * view.scale;
  const screenY = (i) => side / 2 - (places[2 * i + 1] - view.centre[1]) * view.scale;

  function recolour() {
    const name = $("colour").value, { levels, codes, numbers } = columns.get(name);
    let key;
    if (levels) {
      const colourOf = (level, code) => name === "cluster"
        ? data.colours[level] ?? GREY
        : level === "" ? GREY : data.colours[code % data.colours.length];
      const palette = levels.map(colourOf);
      colours = Array.from(codes, (code) => palette[code]);
      key = levels.slice(0, 24).map((level, code) => [palette[code], name === "cluster" && level === "-1" ? "outlier" : level || "blank"]);
    } else {
      // Equal numbers of sources to each colour, so that one extreme value cannot wash out the rest.
      const sorted = numbers.filter(Number.isFinite).sort();
      const steps = RAMP.map((_, i) => sorted[Math.floor(i * sorted.length / RAMP.length)]);
      colours = Array.from(numbers, (value) => RAMP[steps.findLastIndex((step) => value >= step)] ?? GREY);
      key = steps.flatMap((step, i) => step === steps[i + 1] ? [] : [[RAMP[i], `from ${+step.toPrecision(3)}`]]);
    }
    $("legend").replaceChildren(...key.map(([colour, text]) => {
      const swatch = Object.assign(element("span"), { className: "swatch" });
      swatch.style.background = colour;
      return element("span", "", swatch, text);
    }));
    redraw();
  }

  function redraw() {
    const radius = count > 20000 ? 1 : count > 2000 ? 2.5 : 6;
    context.clearRect(0, 0, side, side);
    for (let i = 0; i < count; i++) {
      context.fillStyle = colours[i];
      if (count > 2000) context.fillRect(screenX(i) - radius, screenY(i) - radius, 2 * radius, 2 * radius);
      else { context.beginPath(); context.arc(screenX(i), screenY(i), radius, 0, 7); context.fill(); }
    }
    base = context.getImageData(0, 0, side, side);
    highlight();
  }

  function highlight() {
    context.putImageData(base, 0, 0);
    for (const i of [...near, shown]) {
      context.lineWidth = i === shown ? 3 : 1;
      context.beginPath(); context.arc(screenX(i), screenY(i), i === shown ? 13 : 9, 0, 7); context.stroke();
    }
  }

  function neighbours(of, most) {
    const best = [];
    for (let i = 0; i < count; i++) {
      let square = 0;
      for (let d = 0; d < dims; d++) square += (latent[i * dims + d] - latent[of * dims + d]) ** 2;
      if (i !== of && (best.length < most || square < best.at(-1)[0])) {
        best.push([square, i]);
        best.sort((a, b) => a[0] - b[0]).splice(most);
      }
    }
    return best.map(([, i]) => i);
  }

  function picture(row, sheet, caption) {
    const figure = element("figure", "", element("figcaption", caption));
    if (slots.has(row)) {
      const size = sheets[sheet].naturalWidth / data.sheetColumns, slot = slots.get(row);
      const small = Object.assign(element("canvas"), { width: size, height: size });
      const [x, y] = [slot % data.sheetColumns, Math.floor(slot / data.sheetColumns)];
      small.getContext("2d").drawImage(sheets[sheet], x * size, y * size, size, size, 0, 0, size, size);
      figure.prepend(small);
    }
    return figure;
  }

  function show(row) {
    [shown, near] = [row, neighbours(row, 8)];
    $("name").textContent = data.names[row];
    const missing = sheets.length ? [element("p", "This source's picture is in the store, but not in this page.")] : [];
    $("pictures").replaceChildren(...slots.has(row) ? [picture(row, 0, "Cutout, as the network sees it"), picture(row, 1, "Reconstruction")] : missing);
    $("neighbours").replaceChildren(...near.map((i) => Object.assign(picture(i, 0, data.names[i]), { onclick: () => hold(i) })));
    $("row").firstChild.replaceChildren(...[...columns].map(([name, { levels, codes, numbers }]) =>
      element("tr", "", element("td", name), element("td", levels ? levels[codes[row]] : number(numbers[row])))));
    highlight();
  }

  function hold(row) { held = true; show(row); }

  function pointer(event) {
    const box = canvas.getBoundingClientRect();
    return [(event.clientX - box.left) * side / box.width, (event.clientY - box.top) * side / box.height];
  }

  function under(event) {
    const [x, y] = pointer(event);
    let best = -1, least = 25 ** 2;
    for (let i = 0; i < count; i++) {
      const square = (screenX(i) - x) ** 2 + (screenY(i) - y) ** 2;
      if (square < least) [best, least] = [i, square];
    }
    return best;
  }

  function move(dx, dy) { view.centre = [view.centre[0] - dx / view.scale, view.centre[1] + dy / view.scale]; }

  canvas.onpointerdown = (event) => { drag = { at: pointer(event), moved: false }; };
  canvas.onpointerleave = () => { drag = null; };
  canvas.onpointermove = (event) => {
    const [x, y] = pointer(event);
    if (drag && (drag.moved || Math.hypot(x - drag.at[0], y - drag.at[1]) > 4)) {
      move(x - drag.at[0], y - drag.at[1]);
      drag = { at: [x, y], moved: true };
      redraw();
    } else if (!held) {
      const row = under(event);
      if (row >= 0 && row !== shown) show(row);
    }
  };
  canvas.onpointerup = (event) => {
    const row = drag?.moved ? null : under(event);
    drag = null;
    if (row === null) return;
    if (row >= 0) hold(row); else held = false;
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const [x, y] = pointer(event).map((value) => value - side / 2);
    move(-x, -y);
    view.scale *= Math.exp(-event.deltaY / 400);
    move(x, y);
    redraw();
  };
  const lowered = data.names.map((name) => name.toLowerCase());
  $("search").oninput = () => {
    const wanted = $("search").value.trim().toLowerCase(), exact = lowered.indexOf(wanted);
    const row = exact >= 0 ? exact : lowered.findIndex((name) => name.includes(wanted));
    $("found").textContent = row < 0 ? "No such name" : "";
    if (wanted && row >= 0) hold(row);
  };
  $("colour").append(...[...columns.keys()].map((name) => Object.assign(element("option", name), { value: name })));
  $("colour").onchange = recolour;
  recolour();
  Promise.all(sheets.map((sheet) => sheet.decode())).then(() => show(shown));
})();
