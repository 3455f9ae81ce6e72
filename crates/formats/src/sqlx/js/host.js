/** The way back to Rust, taken off the global object before any of the project's code runs. */
export const host = globalThis.dripstoneHost;
Reflect.deleteProperty(globalThis, "dripstoneHost");

/** @type {Config} */
export const projectConfig = JSON.parse(host.projectConfig);
