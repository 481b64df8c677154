// uPlot charts that follow the page's width and colours.

/** @type {(name: string) => () => string} */
export function themeColour(name) {
  return () => getComputedStyle(document.body).getPropertyValue(name);
}

/** @type {(axis: import("uplot").Axis) => import("uplot").Axis} */
export function chartAxis(axis) {
  const line = { stroke: themeColour("--line"), width: 1 };
  return {
    stroke: themeColour("--faint"),
    grid: line,
    ticks: line,
    font: "12px system-ui",
    ...axis,
  };
}

/**
 * @param {HTMLElement} holder
 * @param {Omit<import("uplot").Options, "width">} options
 * @param {import("uplot").AlignedData} data
 * @returns {import("uplot")}
 */
export function chartNew(holder, options, data) {
  const chart = new uPlot({ ...options, width: holder.clientWidth || 600 }, data, holder);
  new ResizeObserver(() => {
    if (holder.isConnected) chart.setSize({ width: holder.clientWidth, height: options.height });
  }).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
  return chart;
}
