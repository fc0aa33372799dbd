// Draws each .chart from the JSON inside it, whose fields are those of charts.py.
"use strict";

const theme = getComputedStyle(document.documentElement);
const themed = (name) => theme.getPropertyValue(`--${name}`).trim();
const colour = (index) => themed(`series-${index % themed("series-count")}`);

// Plotly reads tags and entities in every label, so each string of a chart passes through here as it is parsed.
const asText = (_, value) =>
  typeof value === "string" ? value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;") : value;

const number = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 6,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision", // so a large count keeps all its digits
});

const axis = (text) => ({
  title: { text, standoff: 8 },
  automargin: true,
  gridcolor: themed("rule"),
  zerolinecolor: themed("dim"),
});

const across = (y, dash) => ({
  type: "line",
  xref: "paper",
  x0: 0,
  x1: 1,
  y0: y,
  y1: y,
  line: { color: themed("dim"), width: 1, dash },
});

const marks = {
  dots: (color, { shape, is_hollow }) => ({
    mode: "markers",
    marker: { color, size: 10, opacity: 0.8, symbol: is_hollow ? `${shape}-open` : shape },
  }),
  // Crosses lie over other points, which keep their own tooltips.
  crosses: () => ({
    mode: "markers",
    marker: { color: themed("fail"), size: 13, symbol: "x-thin-open", line: { width: 1.5 } },
    hoverinfo: "skip",
  }),
  tick: (color) => ({ mode: "markers", marker: { color, size: 26, symbol: "line-ew-open", line: { width: 2 } } }),
  line: (color) => ({ mode: "lines+markers", marker: { size: 2 }, line: { color, width: 1.5 } }),
  dashes: (color) => ({ mode: "lines+markers", marker: { size: 2 }, line: { color, width: 1.5, dash: "dash" } }),
};

const valuesAt = (chart, series, index) =>
  `${chart.y_title}: ${number.format(series.y[index])}<br>${chart.x_title}: ${number.format(series.x[index])}`;

// Ticks are at powers of two, as counts of accelerators are, and there are at most about seven.
function logarithmic(values) {
  const [least, most] = [Math.log2(Math.min(...values)), Math.log2(Math.max(...values))];
  const [first, last] = [Math.floor(least), Math.max(Math.ceil(most), Math.floor(least) + 1)];
  const step = Math.ceil((last - first + 1) / 7);
  const tickvals = Array.from({ length: 8 }, (_, index) => 2 ** (first + index * step));
  const range = [first - 0.2 * step, last + 0.2 * step].map((power) => power * Math.log10(2));
  return { type: "log", range, tickvals, ticktext: tickvals.map(number.format) };
}

// A point from after run_stop is a cross. The other points of a long curve would only blur it.
function curveMarks({ x, late }) {
  const size = x.length > 100 ? 0 : 4;
  if (!late.length) return { mode: size ? "lines+markers" : "lines", marker: { size } };
  const either = (ifLate, otherwise) => x.map((_, index) => (late.includes(index) ? ifLate : otherwise));
  const marker = { size: either(8, size), symbol: either("x-thin-open", "circle"), opacity: 1, line: { width: either(2, 0) } };
  return { mode: "lines+markers", marker };
}

const kinds = {
  points: (chart) => {
    const scale = (name) => (chart.is_logarithmic ? logarithmic(chart.series.flatMap((each) => each[name])) : {});
    return {
      data: chart.series.map((series) => ({
        type: "scatter",
        x: series.x,
        y: series.y,
        hoverinfo: "text",
        ...marks[series.mark](colour(series.colour), series),
        hovertext: series.x.map((_, index) =>
          [series.labels[index], series.name, valuesAt(chart, series, index)].filter(Boolean).join("<br>"),
        ),
      })),
      layout: {
        height: chart.is_logarithmic ? 260 : 320,
        xaxis: { ...axis(chart.x_title), zeroline: false, ...scale("x") },
        yaxis: { ...axis(chart.y_title), zeroline: false, ...scale("y") },
      },
    };
  },

  timeline: (chart) => ({
    data: chart.series.map((phase) => ({
      type: "bar",
      orientation: "h",
      y: phase.rows,
      base: phase.starts,
      x: phase.lengths,
      width: 0.7,
      marker: { color: colour(phase.colour), line: { width: 0 } },
      hoverinfo: "text",
      hovertext: phase.rows.map(
        (row, index) =>
          `${chart.rows[row]}<br>${phase.name}: ${number.format(phase.lengths[index])} min` +
          `<br>from minute ${number.format(phase.starts[index])}`,
      ),
    })),
    layout: {
      height: Math.max(130, 70 + chart.rows.length * (chart.rows.length > 12 ? 15 : 25)),
      barmode: "overlay",
      xaxis: axis(chart.x_title),
      yaxis: {
        range: [chart.rows.length - 0.5, -0.5],
        tickvals: chart.rows.map((_, row) => row),
        ticktext: chart.short_rows.map((name) => `${name} `),
        automargin: true,
        fixedrange: true,
        showgrid: false,
        zeroline: false,
      },
    },
  }),

  lines: (chart) => ({
    data: chart.lines.map((line) => ({
      type: "scatter",
      ...curveMarks(line),
      x: line.x,
      y: line.y,
      opacity: line.is_faint ? 0.45 : 0.85,
      line: { color: colour(line.colour), width: 1.5, dash: line.is_faint ? "dot" : "solid" },
      hoverinfo: "text",
      hovertext: line.x.map(
        (_, index) => `${line.name}<br>${valuesAt(chart, line, index)}${line.late.includes(index) ? "<br>after run_stop" : ""}`,
      ),
    })),
    layout: {
      height: 360,
      xaxis: { ...axis(chart.x_title), zeroline: false, rangemode: "tozero" },
      yaxis: { ...axis(chart.y_title), zeroline: false },
      shapes: chart.levels.map((level) => ({
        ...across(level.y, "dash"),
        label: { text: level.label, textposition: "start", yanchor: "bottom", font: { color: themed("dim") } },
      })),
    },
  }),

  bars: (chart) => {
    const values = [0, ...chart.series.flatMap((bars) => bars.values)];
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const room = (most - least || 1) * 0.45; // for the labels beside the bars
    const aboveLast = chart.categories.length - 1.5;
    return {
      data: chart.series.map((bars) => ({
        type: "bar",
        orientation: "h",
        x: bars.values,
        y: chart.categories,
        marker: { color: colour(bars.colour) },
        text: bars.labels,
        textposition: "outside",
        constraintext: "none",
        cliponaxis: false,
        hoverinfo: "text",
        hovertext: chart.categories.map((category, index) => `${bars.name}<br>${category}: ${bars.labels[index]}`),
      })),
      layout: {
        height: 70 + chart.categories.length * (14 + 18 * chart.series.length),
        xaxis: { ...axis(chart.x_title), range: [least - (least < 0 ? room : room / 20), most + room], fixedrange: true },
        yaxis: { type: "category", autorange: "reversed", automargin: true, fixedrange: true, ticksuffix: " " },
        bargap: 0.3,
        shapes: chart.ends_with_total ? [across(aboveLast, "solid")] : [],
      },
    };
  },
};

// The library is stored compressed, at under half its size. The page's policy admits it by its hash.
async function loadLibrary() {
  const packed = atob(document.getElementById("chart-library").textContent);
  const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

const library = loadLibrary();
const drawings = new WeakMap(); // each chart's width and theme, and the promise of its drawing

async function draw(element) {
  const chart = JSON.parse(element.querySelector("script").textContent, asText);
  const { data, layout } = kinds[chart.type](chart);
  const shared = {
    width: element.clientWidth,
    font: { family: themed("font"), size: 12, color: themed("text") },
    paper_bgcolor: themed("paper"),
    plot_bgcolor: themed("paper"),
    margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left" },
  };
  element.style.height = `${layout.height}px`; // at once, so that nothing moves when the library has loaded
  await library;
  await Plotly.newPlot(element, data, { ...shared, ...layout }, { displayModeBar: false, showTips: false });
}

// A round has hundreds of charts, so one that is folded away is drawn only when it is unfolded.
function drawVisible() {
  const charts = document.querySelectorAll(".chart:not(details:not([open]) *, [hidden] *)");
  const looks = Array.from(charts, (element) => [element, `${element.clientWidth} ${themed("paper")}`]);
  for (const [element, look] of looks) {
    if (drawings.get(element)?.look !== look) drawings.set(element, { look, done: draw(element) });
  }
  return Promise.all(Array.from(charts, (element) => drawings.get(element).done));
}

// Plotly takes any touch for the start of a zoom. Kept from it, a swipe scrolls the page, and a tap shows a tooltip.
addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
addEventListener("resize", drawVisible);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawVisible);
