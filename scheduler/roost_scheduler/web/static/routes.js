// What the page shows is all in the fragment: #/?search=iris, or #/model/iris. So every view has a link.

export function currentRoute() {
  const [, kind, name] = location.hash.match(/^#\/(model|job)\/([a-z0-9-]+)$/) ?? [];
  const query = Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
  return { kind, name, query };
}

export const subjectLink = (kind, name) => `#/${kind}/${name}`;

export function overviewLink(query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `#/?${given}` : "#/";
}
