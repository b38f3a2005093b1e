// Calls to the inspector's own server.

export class ApiError extends Error {
  constructor(status, error = {}) {
    super(error.message ?? `The server answered ${status}.`);
    this.status = status;
    this.code = error.details?.code;
  }
}

/** The response, which may be a stream. With a body, it is a POST. A `File` is sent as it is. */
export async function request(path, { body, method = body ? "POST" : "GET", signal } = {}) {
  const isJson = body && !(body instanceof File);
  const headers = isJson ? { "content-type": "application/json" } : {};
  const response = await fetch(`/api${path}`, { method, headers, signal, body: isJson ? JSON.stringify(body) : body }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, { message: "The inspector has stopped. Start it again with `b4c inspect`." });
  });
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => null)) ?? {};
  throw new ApiError(response.status, typeof error === "string" ? { message: error } : (error ?? {}));
}

export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : response.json();
}

/** Now, and then again while the tab is visible. Two calls never overlap. */
export async function poll(refresh, milliseconds = 2000) {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, milliseconds, refresh, milliseconds);
  }
}
