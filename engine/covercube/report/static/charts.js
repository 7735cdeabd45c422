// Unpacks and draws the charts, in the style that they share.

async function unpack(packed) {
  const { body } = await fetch(`data:;base64,${packed}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip"))).text();
}

let library;
const specifications = new WeakMap();

async function drawCharts(views) {
  const charts = views.flatMap((view) => [...view.querySelectorAll(".chart")]);
  if (!charts.length) return;
  library ??= unpack(document.getElementById("plotly").textContent).then((text) =>
    document.head.append(Object.assign(document.createElement("script"), { text })),
  );
  await library;
  for (const chart of charts) {
    const text = await unpack(chart.dataset.chart);
    if (!specifications.has(chart)) chart.before(legend(JSON.parse(text)));
    specifications.set(chart, text);
    draw(chart);
  }
}

// Plotly's own legend takes its room from the plot, and leaves none on a phone or on paper. Names come escaped.
function legend({ data, layout }) {
  const list = Object.assign(document.createElement("ul"), { className: "legend keys" });
  const named = data.filter((trace) => trace.name && trace.showlegend !== false);
  for (const { name, line, marker, fillcolor, mode } of named.length > 1 || layout.showlegend ? named : []) {
    const key = Object.assign(document.createElement("li"), { innerHTML: name });
    key.className = line ? "line" : mode === "markers" ? "dot" : "";
    key.style.setProperty("--c", fillcolor ?? line?.color ?? marker.color);
    key.style.setProperty("--dash", { solid: "solid", dot: "dotted" }[line?.dash] ?? "dashed");
    list.append(key);
  }
  return list;
}

// Drawing does not wait for anything, so it can be done as printing starts.
function draw(chart) {
  const { clientWidth: width, clientHeight: height } = chart;
  if (!width || !specifications.has(chart) || (chart.layout?.width === width && chart.layout.height === height)) return;
  const size = 0.8 * parseFloat(getComputedStyle(chart).fontSize);
  const axis = { automargin: true, fixedrange: true, zeroline: false, ticks: "", gridcolor: "#ebe9e2", title: { standoff: 6, font: { size } } };
  const style = {
    font: { family: getComputedStyle(chart).fontFamily, size, color: "#4d5751" },
    margin: { l: 4, r: 8, t: 12, b: 4, pad: 2 },
    minreducedheight: 30,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "x unified",
    hoverlabel: { bgcolor: "white", bordercolor: "#e3e1d9", namelength: -1 },
    dragmode: false,
    xaxis: { ...axis, showgrid: false, showline: true, linecolor: "#b9bdb6" },
    yaxis: { ...axis, hoverformat: ".3~r" },
  };
  const { data, layout } = JSON.parse(specifications.get(chart));
  Plotly.newPlot(chart, data, { ...layout, width, height, showlegend: false, template: { layout: style } }, { displayModeBar: false });
}

function redrawCharts() {
  document.querySelectorAll(".open .chart").forEach(draw);
}
