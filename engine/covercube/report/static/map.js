// The map: pan and zoom by the SVG's view box, a choice of layer, a time slider, and the value under the pointer.

function startMap(viewport) {
  const byId = (id) => document.getElementById(id);
  const [svg, image, ruler] = ["svg", "image", ".ruler"].map((name) => viewport.querySelector(name));
  const [menu, slider, readout] = ["layer", "time", "readout"].map(byId);
  const box = svg.viewBox.baseVal;
  const { width, height } = box;
  const pixels = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const pointers = new Map();
  let frames = [];
  let travelled = 0;

  const ground = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  // Zooms by a factor about a point of the ground, and then moves by so many pixels of the screen.
  function move(factor, about = { x: box.x + box.width / 2, y: box.y + box.height / 2 }, across = 0, down = 0) {
    const shrink = clamp(box.width / factor, width / 64, width) / box.width;
    const units = 1 / svg.getScreenCTM().a;
    box.width *= shrink;
    box.height *= shrink;
    box.x = clamp(about.x + (box.x - about.x) * shrink - across * units, 0, width - box.width);
    box.y = clamp(about.y + (box.y - about.y) * shrink - down * units, 0, height - box.height);
    const metres = viewport.dataset.metres * units * shrink;
    byId("moving-hatch").setAttribute("patternTransform", `rotate(45) scale(${units * shrink})`);
    const power = 10 ** Math.floor(Math.log10(140 * metres));
    const length = power * [5, 2, 1].find((times) => times * power <= 140 * metres);
    ruler.style.width = `${length / metres}px`;
    ruler.textContent = length >= 1000 ? `${length / 1000} km` : `${length} m`;
  }

  async function showLayer() {
    const layer = await part(menu.value);
    if (layer.id !== menu.value) return;
    const held = layer.querySelector("script");
    for (const other of document.querySelectorAll(".layer")) other.hidden = other !== layer;
    frames = JSON.parse(held.textContent);
    slider.max = frames.length - 1;
    slider.value = held.dataset.start;
    slider.hidden = frames.length < 2;
    showFrame();
  }

  function showFrame() {
    const [label, src] = frames[slider.value];
    const picture = Object.assign(new Image(), { src });
    byId("period").textContent = slider.ariaValueText = label;
    image.setAttribute("href", src);
    picture.onload = () => {
      if (image.getAttribute("href") !== src) return;
      Object.assign(pixels.canvas, { width: picture.width, height: picture.height });
      pixels.drawImage(picture, 0, 0);
      const step = byId("detail").dataset.pixels / picture.width;
      byId("detail").textContent = step > 1.05 ? `Shown at one pixel in ${+step.toFixed(1)} each way.` : "";
    };
  }

  function read(event) {
    const { x, y } = ground(event.clientX, event.clientY);
    const place = [(x / width) * pixels.canvas.width, (y / height) * pixels.canvas.height].map(Math.floor);
    const [red, green, blue, seen] = pixels.getImageData(...place, 1, 1).data;
    const colour = `#${((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0")}`;
    const step = seen && byId(menu.value).querySelector(`li[style="--c:${colour}" i]`);
    readout.textContent = [event.target.closest("a")?.ariaLabel, step?.title].filter(Boolean).join(": ");
  }

  function drag(event) {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const [other] = [...pointers.values()].filter((pointer) => pointer !== before);
    const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    const [across, down] = [event.clientX - before.clientX, event.clientY - before.clientY];
    pointers.set(event.pointerId, event);
    travelled += Math.hypot(across, down);
    if (other) move(apart(event) / apart(before), ground(other.clientX, other.clientY));
    else move(1, undefined, across, down);
  }

  svg.onpointerdown = (event) => {
    pointers.set(event.pointerId, event);
    travelled = 0;
    read(event);
  };
  svg.onpointermove = read;
  svg.ondragstart = () => false;
  svg.onclick = () => travelled < 5;
  svg.onwheel = (event) => {
    event.preventDefault();
    move(1.3 ** -Math.sign(event.deltaY), ground(event.clientX, event.clientY));
  };
  addEventListener("pointermove", drag);
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
  viewport.onkeydown = (event) => {
    const pan = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    const zoom = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (pan || zoom) move(zoom ?? 1, undefined, ...(pan ?? []));
    return !(pan || zoom);
  };
  for (const button of viewport.querySelectorAll("button")) button.onclick = () => move(button.dataset.zoom);
  byId("show-outlines")?.addEventListener("change", ({ target }) => svg.querySelector(".fences").style.setProperty("opacity", +target.checked));
  menu.onchange = showLayer;
  slider.oninput = showFrame;
  const measure = () => viewport.clientWidth && move(1);
  new ResizeObserver(measure).observe(viewport);
  addEventListener("beforeprint", measure);
  return showLayer();
}
