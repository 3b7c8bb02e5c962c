// The address after `#` holds all that a page shows, so any view can be shared.

import { withQuery, type Query } from "../api/client";
import { Store, useStore } from "./store";

export interface Route {
  path: string[];
  query: Partial<Record<string, string>>;
}

function read(): Route {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

export function useRoute(): Route {
  return useStore(route);
}

export function href(path: string[], query: Query = {}): string {
  return withQuery(`#/${path.join("/")}`, query);
}

export function go(address: string): void {
  location.hash = address;
}

/** Goes there without a new entry in the history. */
export function replace(address: string): void {
  history.replaceState(null, "", address);
  route.set(read());
}

export function setQuery(changes: Query): void {
  // A link may have been followed whose `hashchange` is still to come.
  const { path, query } = read();
  replace(href(path, { ...query, ...changes }));
}
