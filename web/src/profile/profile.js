// The flame graph of each view, and the hottest functions.
import { choices, h, section, table } from "../base/dom.js";
import { Flame } from "./flame.js";
import { bytes, duration, percent } from "../base/format.js";

/** @type {Record<string, string>} */
const VIEW_LABELS = {
  cpu: "CPU",
  wall: "Wall",
  lock: "Locks",
  heap: "Live heap",
  alloc: "Allocated",
  peak: "Peak heap",
};

/** @type {(data: ReportData) => HTMLElement | false} */
export function profileSection(data) {
  const views = data.views.filter((view) => view.layer.length > 0);
  if (views.length === 0) return false;
  /** @type {(index: number) => void} */
  const show = (index) => {
    const view = views[index];
    flame.show({
      layers: [view.layer],
      idle: view.idle,
      amount: view.bytes ? bytes : duration,
      thinned: view.thinned,
    });
  };
  const flame = new Flame(
    data,
    "",
    choices(
      "View",
      views.map((view) => VIEW_LABELS[view.name]),
      show,
    ),
  );
  show(0);

  const { functions, cpu } = data.report;
  const rows = functions
    .filter((row) => row.self_ns > 0)
    .map((row) => {
      const link = h("button", { class: "link" }, row.function);
      link.onclick = () => {
        flame.search.value = row.function.slice(0, 200);
        flame.highlight();
        flame.element.scrollIntoView({ block: "nearest" });
      };
      return [
        h("span", {}, link, h("small", {}, row.module)),
        percent(row.self_ns, cpu.sampled_ns),
        duration(row.self_ns),
        percent(row.total_ns, cpu.sampled_ns),
      ];
    });
  return section(
    "Flame graph",
    flame.element,
    rows.length > 0 && table(["Function", "Self", "CPU time", "With callees"], rows),
  );
}
