// What a person has typed and not yet sent, or their place in a list. It is kept for the tab, so that a reload finds it again.

export function readDraft(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`draft:${name}`)) ?? {};
  } catch {
    return {};
  }
}

export function saveDraft(name, draft) {
  try {
    sessionStorage.removeItem(`draft:${name}`); // so that a draft too large to keep does not leave an older one
    sessionStorage.setItem(`draft:${name}`, JSON.stringify(draft));
  } catch {
    // Storage is full or turned off. The page still has the text.
  }
}
