// Lays the page out from its data.
import { endingSection } from "./crash/crash.js";
import { diffSections } from "./diff/diff.js";
import { h } from "./base/dom.js";
import { latencySection } from "./latency/latency.js";
import { profileSection } from "./profile/profile.js";
import { summarySection } from "./summary/summary.js";
import { timelineUnpack } from "./timeline/unpack.js";
import { timelineSection } from "./timeline/timeline.js";

const HEADER_GAP_PIXELS = 12;

/**
 * Following the link would replace the state in the address.
 * @type {(part: HTMLElement) => HTMLElement}
 */
function sectionLink(part) {
  const link = h("a", { href: `#${part.id}` }, part.firstChild?.textContent ?? "");
  link.onclick = (event) => {
    event.preventDefault();
    part.tabIndex = -1;
    part.focus({ preventScroll: true });
    part.scrollIntoView();
  };
  return link;
}

/** @type {(title: string, subtitle: string, parts: (HTMLElement | false)[]) => void} */
function layOut(title, subtitle, parts) {
  const sections = parts.filter((part) => part !== false);
  const links = sections.map(sectionLink);
  document.title = `${title} · Tacho`;
  const header = h("header", {}, h("strong", {}, "Tacho"), h("nav", {}, ...links));
  // The header covers the top of the window, with more lines on a narrow one.
  const makeRoom = () => {
    document.documentElement.style.scrollPaddingTop = `${header.offsetHeight + HEADER_GAP_PIXELS}px`;
  };
  new ResizeObserver(makeRoom).observe(header);
  document.body.append(
    header,
    h("main", {}, h("h1", {}, title), h("p", { class: "subtitle" }, subtitle), ...sections),
  );
}

/** @type {ReportData | DiffData} */
const pageData = JSON.parse(document.getElementById("data")?.textContent ?? "");
if ("diff" in pageData) {
  layOut(
    "What changed",
    `From ${pageData.diff.before.name} to ${pageData.diff.after.name}`,
    diffSections(pageData),
  );
} else {
  const { processes, start_unix_ns } = pageData.report;
  const date = `${new Date(start_unix_ns / 1e6).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const subtitle = [processes[0]?.command, processes[0]?.host, date].filter(Boolean).join(" · ");
  const model = await timelineUnpack(pageData);
  const sections = [summarySection, timelineSection, profileSection, latencySection];
  sections.splice(pageData.ending.alarm ? 0 : sections.length, 0, endingSection);
  layOut(
    pageData.name,
    subtitle,
    sections.map((part) => part(pageData, model)),
  );
}
