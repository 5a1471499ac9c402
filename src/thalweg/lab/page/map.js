"use strict";
// The map and the surface. Plotly draws the ground once; the paths go on a canvas above it,
// which is quick enough to redraw while a slider moves.

const MARGIN = { l: 50, r: 8, t: 6, b: 40 };
const CORNERS = {
  circle: [24, 0], square: [4, 0.5], diamond: [4, 0], "triangle-up": [3, 0], "triangle-down": [3, 0.5], pentagon: [5, 0],
};
const LANDMARKS = { minimum: "★", maximum: "✚", saddle: "✖" };
const landmarkSign = (kind) => LANDMARKS[kind] ?? "⬢";
const limits = (axis) => [axis[0], axis.at(-1)];

// Heights from 0 to 1 on a scale that is even low down and logarithmic above, to show a valley's floor.
function levelled(heights) {
  const sorted = Float64Array.from(heights.flat().filter((each) => each !== null)).sort();
  const [lowest, low, high] = [0, 0.08, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  const scaled = (height) => Math.log1p((height - lowest) / (low - lowest || 1));
  return heights.map((row) => row.map((height) => (height === null ? null : scaled(height) / (scaled(high) || 1))));
}

function drawGround(ground) {
  const { x, y, heights, colours } = ground;
  const traces = !heights ? [] : ground.isCurve
    ? [{ x, y: heights, mode: "lines", line: { color: colours[0], width: 5 } }]
    : [{
      type: "contour", x, y, z: levelled(heights), showscale: false, connectgaps: false,
      colorscale: [[0, colours[0]], [1, colours[1]]],
      contours: { start: 1 / 14, end: 1, size: 1 / 14 },
      line: { color: "#8496a8", width: 0.5 },
    }];
  const axis = (index, values) => chartAxis({ label: ground.labels[index], range: limits(values), automargin: false });
  const layout = { font: FONT, margin: MARGIN, xaxis: axis(0, x), yaxis: axis(1, y) };
  return Plotly.react("ground", traces, layout, { staticPlot: true, responsive: true });
}

function mapFrame(ground) {
  const { clientWidth, clientHeight } = byId("stage");
  const [width, height] = [clientWidth - MARGIN.l - MARGIN.r, clientHeight - MARGIN.t - MARGIN.b];
  const [[left, right], [bottom, top]] = [limits(ground.x), limits(ground.y)];
  return {
    width, height,
    toPixel: ([x, y]) => [MARGIN.l + ((x - left) / (right - left)) * width, MARGIN.t + ((top - y) / (top - bottom)) * height],
    toPoint: (x, y) => [left + ((x - MARGIN.l) / width) * (right - left), top - ((y - MARGIN.t) / height) * (top - bottom)],
    holds: ([x, y]) => x !== null && y !== null && left <= x && x <= right && bottom <= y && y <= top,
  };
}

function sharpPen(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { lineJoin: "round", textAlign: "center", textBaseline: "middle" });
}

function drawLine(pen, pixels, { colour, dash }) {
  pen.beginPath();
  let last = null;
  for (const pixel of pixels) {
    // A converged run repeats its point, and dashes along a runaway one would take for ever.
    if (!(Math.hypot(...pixel) < 2e4)) break;
    if (!last || Math.hypot(pixel[0] - last[0], pixel[1] - last[1]) > 0.5) pen.lineTo(...(last = pixel));
  }
  pen.setLineDash(dash.map((length) => 2 * length));
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2 }).stroke();
  pen.setLineDash([]);
}

function drawMarker(pen, [x, y], { colour, marker }, edge = "white") {
  const [corners, turn] = CORNERS[marker];
  const radius = corners > 5 ? 5.5 : 7;
  pen.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    pen.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  pen.closePath();
  Object.assign(pen, { fillStyle: colour, strokeStyle: edge, lineWidth: 1.3 }).fill();
  pen.stroke();
}

function swatch(style) {
  const canvas = element("canvas");
  const pen = sharpPen(canvas, 34, 16);
  drawLine(pen, [[0, 8], [27, 8]], style);
  drawMarker(pen, [27, 8], style);
  return canvas;
}

// Each of `walks` is {style, path, values}.
function drawPaths(ground, walks, start) {
  const { width, height, toPixel, holds } = mapFrame(ground);
  const pen = sharpPen(byId("paths"), byId("stage").clientWidth, byId("stage").clientHeight);
  pen.rect(MARGIN.l, MARGIN.t, width, height);
  pen.clip();
  const traced = walks.map(({ style, path }) => [path.map((point) => toPixel(point.map((each) => each ?? NaN))), style]);
  // The best is drawn last, on top.
  traced.reverse().forEach(([pixels, style]) => drawLine(pen, pixels, style));
  traced.forEach(([pixels, style]) => pixels.length && drawMarker(pen, pixels.at(-1), style));
  const isCrowded = ground.landmarks.filter(({ x, y }) => holds([x, y])).length > 20;
  Object.assign(pen, { font: `${isCrowded ? 8 : 14}px system-ui`, strokeStyle: "white", lineWidth: 2 });
  pen.fillStyle = isCrowded ? "#52606d" : "#1c2530";
  for (const { x, y, kind } of ground.landmarks) {
    pen.strokeText(landmarkSign(kind), ...toPixel([x, y]));
    pen.fillText(landmarkSign(kind), ...toPixel([x, y]));
  }
  if (start) drawMarker(pen, toPixel(start), { colour: "white", marker: "circle" }, "#1c2530");
}

function drawSurface(ground, walks) {
  const soft = ground.softening;
  const lift = (value) => (value === null || !soft ? value : Math.log1p(Math.max(value - soft[0], 0) / soft[1]));
  const thinned = (values) => values.filter((_, index) => values.length < 60 || index % 2 === 0);
  const z = thinned(ground.heights).map((row) => thinned(row).map(lift));
  const known = z.flat().filter((each) => each !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const { holds } = mapFrame(ground);
  const points = (path, values) => {
    const placed = path.map((point, i) => (holds(point) && Number.isFinite(values[i]) ? [...point, lift(values[i])] : []));
    // Slightly raised, or the surface would hide half of each line.
    const along = (axis, raised = 0) => placed.map((point) => (point.length ? point[axis] + raised : null));
    return { type: "scatter3d", x: along(0), y: along(1), z: along(2, 0.01 * (high - low)), hoverinfo: "name" };
  };
  const { landmarks } = ground;
  const traces = [
    {
      type: "surface", x: thinned(ground.x), y: thinned(ground.y), z, showscale: false, hoverinfo: "skip", opacity: 0.85,
      colorscale: [[0, "#7f98b0"], [1, "#e9eef3"]],
      contours: {
        x: { highlight: false }, y: { highlight: false },
        z: { show: true, color: "#6b7f93", highlight: false, start: low, end: high, size: (high - low) / 14 },
      },
    },
    {
      ...points(landmarks.map(({ x, y }) => [x, y]), landmarks.map(({ value }) => value)),
      mode: "markers", text: landmarks.map(({ kind }) => kind), hoverinfo: "text",
      marker: { color: "#1c2530", size: landmarks.length > 20 ? 1.5 : 3 },
    },
    ...walks.map(({ name, style, path, values }, index) => ({
      ...points(path, values), name: asText(name), mode: "lines+markers",
      line: { color: style.colour, width: 5 },
      marker: {
        color: style.colour, line: { width: 0 }, opacity: 1,
        symbol: ["circle", "square", "diamond", "cross", "circle-open", "square-open"][index % 6],
        size: path.map((_, i) => (i === path.length - 1 ? 14 : 0)),
      },
    })),
  ];
  const axis = (label, range) => ({ title: { text: asText(label) }, range, nticks: 5, showspikes: false });
  const scene = {
    xaxis: axis(ground.labels[0], limits(ground.x)),
    yaxis: axis(ground.labels[1], limits(ground.y)),
    zaxis: { ...axis(DATA.measure + (soft ? " (log scale)" : ""), [low, high + 0.02 * (high - low)]), showticklabels: !soft },
    aspectratio: { x: 1.3, y: 1.1, z: 0.6 },
    camera: { eye: { x: 0.45, y: -1.25, z: 1.5 }, center: { x: 0, y: 0, z: -0.25 } },
  };
  const layout = { font: FONT, margin: { l: 0, r: 0, t: 0, b: 0 }, scene, showlegend: false, uirevision: "kept" };
  return Plotly.react("surface", traces, layout, { displayModeBar: false, responsive: true, scrollZoom: false });
}
