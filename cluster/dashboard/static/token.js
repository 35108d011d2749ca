// Keeps the link's token, and adds it to requests. Local storage belongs to one origin, port included, and is shared by
// its tabs. A cookie would go to every port of the host, and an address to the history and to downloaded files' metadata.

const address = new URL(location);
if (address.searchParams.has("token")) {
  // An old or made-up link gets an empty page, and must not displace the token that works.
  if (!document.querySelector("[data-empty]")) localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

// Use this in place of fetch.
export function ask(path, options = {}) {
  return fetch(path, { ...options, mode: "same-origin", headers: { "X-Cluster-Token": localStorage.getItem("token") ?? "" } });
}
