// Shows one view at a time, by the address, and fetches the parts that the page does not hold itself.

const arrivals = new Map();
let mapStarted;

// The element with this id, once it has its content.
async function part(id) {
  const element = document.getElementById(id);
  if (element?.dataset.file && !arrivals.has(id)) {
    const script = Object.assign(document.createElement("script"), { src: element.dataset.file });
    arrivals.set(id, new Promise((arrived) => (script.onload = arrived)));
    script.onerror = () => alert("A part of this report is missing. Reload the page, and keep its folder together.");
    document.head.append(script);
  }
  await arrivals.get(id);
  return element;
}

function receive([id, html]) {
  document.getElementById(id).innerHTML = html;
}

async function showViews(views) {
  for (const view of document.querySelectorAll(".view")) view.classList.toggle("open", views.includes(view));
  await drawCharts(views);
}

async function route() {
  const id = location.hash.slice(1);
  document.body.ariaBusy = true;
  await Promise.all([part(id.split("-")[0]), part("outlines"), id === "zones" && part("list")]);
  if (id !== location.hash.slice(1)) return;
  const view = document.getElementById(id)?.closest(".view") ?? document.getElementById("summary");
  const tab = view.matches(".paddock") ? "#zones" : `#${view.id}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === tab ? "page" : null;
  const drawn = showViews([view]);
  scrollTo(0, 0);
  if (view.id === "map") await (mapStarted ??= startMap(view.querySelector(".viewport")));
  for (const link of view.querySelectorAll("[data-csv]:not([href])")) {
    link.href = URL.createObjectURL(new Blob(["\ufeff", await unpack(link.dataset.csv)], { type: "text/csv" }));
  }
  await drawn;
  document.body.ariaBusy = false;
}

function layOut(printing) {
  document.documentElement.classList.toggle("printing", printing);
  redrawCharts();
}

document.getElementById("search")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const row of document.querySelectorAll("#list tr:has(td)")) {
    row.hidden = ![...row.querySelectorAll(".text")].some((cell) => cell.textContent.toLowerCase().includes(wanted));
  }
});
document.getElementById("print-all")?.addEventListener("click", async () => {
  layOut(true);
  await showViews([...document.querySelectorAll("#summary, .paddock")]);
  addEventListener("afterprint", route, { once: true });
  print();
});
addEventListener("click", ({ target }) => target.matches("[data-print]") && print());
addEventListener("beforeprint", () => layOut(true));
addEventListener("afterprint", () => layOut(false));
addEventListener("resize", redrawCharts);
addEventListener("hashchange", route);
route();
