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

const kinds = {
  lines: (chart) => ({
    data: chart.lines.map((line) => ({
      type: "scatter",
      mode: line.x.length > 100 ? "lines" : "lines+markers",
      x: line.x,
      y: line.y,
      opacity: line.is_faint ? 0.45 : 0.85,
      line: { color: colour(line.colour), width: 1.5, dash: line.is_faint ? "dot" : "solid" },
      marker: { size: 4 },
      hoverinfo: "text",
      hovertext: line.x.map(
        (x, index) =>
          `${line.name}<br>${chart.y_title}: ${number.format(line.y[index])}<br>${chart.x_title}: ${number.format(x)}`,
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
  const bytes = Uint8Array.from(atob(document.getElementById("chart-library").textContent), (each) => each.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

function draw(element) {
  const chart = JSON.parse(element.querySelector("script").textContent, asText);
  const { data, layout } = kinds[chart.type](chart);
  const shared = {
    font: { family: themed("font"), size: 12, color: themed("text") },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left" },
  };
  element.style.height = `${layout.height}px`;
  return Plotly.newPlot(element, data, { ...shared, ...layout }, { displayModeBar: false, responsive: true, showTips: false });
}

loadLibrary()
  .then(() => Promise.all(Array.from(document.querySelectorAll(".chart"), draw)))
  .then(() => document.body.classList.add("drawn"));
