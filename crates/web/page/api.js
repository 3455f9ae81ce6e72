export class Refusal extends Error {
  /** @param {number} status Zero if the server did not answer. @param {Problem} problem */
  constructor(status, problem) {
    super(problem.message);
    this.status = status;
    this.problem = problem;
  }
}

/** @param {string} message @returns {Problem} */
const plain = (message) => ({ message, file: null, line: null, code: null, hints: [] });

/** @param {unknown} error */
export const problemOf = (error) => (error instanceof Refusal ? error.problem : plain(String(error)));

/** @param {string} token */
export const useToken = (token) => localStorage.setItem("token", token);

/** @template T @param {string} path @param {RequestInit} init @returns {Promise<T>} */
async function call(path, init) {
  const token = localStorage.getItem("token");
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new Refusal(0, plain("the server does not answer"));
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({ error: plain(response.statusText) }));
  throw new Refusal(response.status, body.error);
}

/** @template T @param {string} path @param {Params} params @param {AbortSignal} [signal] @returns {Promise<T>} */
export function get(path, params = {}, signal = undefined) {
  const given = Object.entries(params).filter(([, value]) => value !== undefined);
  return call(`${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`, { signal });
}

/** @template T @param {string} path @param {object} body @returns {Promise<T>} */
export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });

/** @param {string} name */
export const modelPath = (name) => `models/${encodeURIComponent(name)}`;

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
