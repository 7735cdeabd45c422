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
    specifications.set(chart, specifications.get(chart) ?? (await unpack(chart.dataset.chart)));
    draw(chart);
  }
}

// Drawing does not wait for anything, so it can be done as printing starts.
function draw(chart) {
  const { clientWidth: width, clientHeight: height } = chart;
  if (!width || !specifications.has(chart) || (chart.layout?.width === width && chart.layout.height === height)) return;
  const size = 0.8 * parseFloat(getComputedStyle(chart).fontSize);
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "#ebe9e2", title: { standoff: 6, font: { size } } };
  const style = {
    font: { family: getComputedStyle(chart).fontFamily, size, color: "#4d5751" },
    margin: { l: 4, r: 8, t: 6, b: 4, pad: 2 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "x unified",
    hoverlabel: { bgcolor: "white", bordercolor: "#e3e1d9", namelength: -1 },
    dragmode: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemclick: false, itemdoubleclick: false },
    xaxis: { ...axis, showgrid: false, showline: true, linecolor: "#b9bdb6" },
    yaxis: { ...axis, hoverformat: ".3~r" },
  };
  const { data, layout } = JSON.parse(specifications.get(chart));
  Plotly.newPlot(chart, data, { ...layout, width, height, template: { layout: style } }, { displayModeBar: false });
}

function redrawCharts() {
  document.querySelectorAll(".open .chart").forEach(draw);
}
