// Which page an address shows.

import { render } from "./core/dom.js";
import { startDrawing } from "./core/live.js";
import { followLinks, place, splitName } from "./core/place.js";
import { allocationPage } from "./pages/allocation/page.js";
import { historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job/page.js";
import { jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview/page.js";
import { runPage } from "./pages/run.js";
import { servicePage, servicesPage } from "./pages/services.js";
import { variablePage, variablesPage } from "./pages/variables.js";
import { frame } from "./parts/frame.js";
import { empty, heading } from "./parts/layout.js";

/** @returns {Child} */
function page() {
  const [section = "", name = "", tab = ""] = place().path;
  switch (section) {
    case "":
      return overviewPage();
    case "jobs":
      return name ? jobPage(splitName(name), tab) : jobsPage();
    case "run":
      return runPage(name ? splitName(name) : undefined);
    case "allocations":
      return name ? allocationPage(name, tab) : jobsPage();
    // Nomad's CLI links to "clients".
    case "clients":
    case "nodes":
      return name ? nodePage(name) : nodesPage();
    case "services":
      return name ? servicePage(splitName(name)) : servicesPage();
    case "variables":
      return name ? variablePage(splitName(name)) : variablesPage();
    case "history":
      return historyPage(name);
    default:
      return [heading("No such page"), empty("There is no page at this address", "Press / to find a job or a node.")];
  }
}

followLinks();
startDrawing(() => render(document.body, frame(page)));
