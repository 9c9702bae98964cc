// The catalogue of services.

import { h } from "../core/dom.js";
import { param, place } from "../core/place.js";
import { read } from "../core/read.js";
import { hostAndPort, number } from "../core/words.js";
import { searchBox } from "../parts/fields.js";
import { bar, empty, heading, loaded } from "../parts/layout.js";
import { allocationLink, jobLink, link, namedLink, nodeLink } from "../parts/links.js";
import { mark, status } from "../parts/status.js";
import { pager, skipped, table, tokenPager } from "../parts/table.js";

const PAGE_SIZE = 50;

/** @param {string[]} names */
function tags(names) {
  return names.map((name) => h("span.tag", name));
}

export function servicesPage() {
  const listing = read("CatalogueService/ListServices", { namespace: place().namespace }, { every: 3000 });
  const text = param("q").trim().toLowerCase();
  const health = (/** @type {api.Service} */ { healthy, instances }) =>
    mark(
      healthy === instances ? "good" : healthy > 0 ? "warn" : "bad",
      `${number(healthy)} of ${number(instances)} healthy`,
    );
  const show = (/** @type {api.ListServicesResponse} */ { services, nextPageToken }) => {
    if (services.length === 0) {
      return empty(
        "No services yet",
        "A job's ",
        h("code", "service"),
        " blocks appear here, unless they go to Consul.",
      );
    }
    const found = services
      .filter((it) => [it.name, ...it.tags].some((name) => name.toLowerCase().includes(text)))
      .toSorted((a, b) => a.healthy / a.instances - b.healthy / b.instances);
    const page = found.slice(skipped(), skipped() + PAGE_SIZE);
    const rows = table(page, (it) => `${it.namespace}/${it.name}`, [
      ["Service", (it) => namedLink("services", { namespace: it.namespace, id: it.name })],
      ["Instances", health],
      [
        "",
        ({ healthy, instances }) =>
          bar(
            [
              [healthy, "good", `${healthy} healthy`],
              [instances - healthy, "bad", `${instances - healthy} not`],
            ],
            instances,
          ),
        "minor",
      ],
      ["Tags", (it) => tags(it.tags), "wide minor"],
    ]);
    return [
      page.length > 0 ? rows : empty("No service matches"),
      pager(page.length, PAGE_SIZE, found.length),
      nextPageToken && h("p.padded.dim", `Only the first ${number(services.length)} are searched. Pick a namespace.`),
    ];
  };
  return [heading("Services", { actions: searchBox("q", "Name or tag") }), h("section.panel", loaded(listing, show))];
}

/** @param {Named} service */
export function servicePage({ namespace, id }) {
  const request = { namespace, name: id, pageSize: PAGE_SIZE, pageToken: param("after") };
  const worst = (/** @type {api.ServiceInstance} */ it) =>
    it.checks.find((check) => check.status === it.status)?.output;
  const address = (/** @type {api.ServiceInstance} */ it) => h("code.whole", hostAndPort(it.address, it.port));
  const show = (/** @type {api.ListServiceInstancesResponse} */ { listings, nextPageToken }) => [
    listings.length === 0
      ? empty("Nothing offers this service now")
      : table(listings, (it) => it.instance.id, [
          ["Address", (it) => address(it.instance), "subject"],
          ["Health", (it) => status(it.instance.status)],
          ["", (it) => worst(it.instance), "note dim"],
          ["Job", jobLink, "minor"],
          ["Allocation", (it) => allocationLink(it.allocationId)],
          ["Node", nodeLink, "minor"],
          ["Tags", (it) => tags(it.instance.tags), "minor whole"],
        ]),
    tokenPager(nextPageToken),
  ];
  return [
    heading(id, { trail: [link("Services", ["services"])], about: [`Namespace ${namespace}`] }),
    h("section.panel", loaded(read("CatalogueService/ListServiceInstances", request), show)),
  ];
}
