// Shows and saves a session's files.
//
// A blob: URL has the console's origin, so one that a browser took for a page could read the token. Blobs are therefore made only
// here, and only as a raster image or a download. SVG goes in a data: URL, which has no origin, and HTML is shown as source.

import * as api from "./api.js";
import { codeBlock } from "./code.js";
import { fill, h } from "./dom.js";
import { joined, size } from "./format.js";
import { icon } from "./icons.js";
import { prose } from "./prose.js";

const maxPreviewBytes = 20 << 20;
const maxTextBytes = 512 << 10;

const signatures = { "image/png": /^\x89PNG/, "image/jpeg": /^\xff\xd8\xff/, "image/gif": /^GIF8/, "image/webp": /^RIFF....WEBP/s };

const nameOf = (file) => file.path || file.name || file.sha256.slice(0, 12);

export const base64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

/** The files of one session. What it has fetched is let go when signal aborts. */
export class Files {
  #session;
  #signal;

  constructor(session, signal) {
    this.#session = session;
    this.#signal = signal;
  }

  /** Draws files as buttons that open them: pictures as themselves, and the rest by name. */
  list(files = []) {
    const isPicture = (file) => (file.media_type?.startsWith("image/") || /\.(png|jpe?g|gif|webp|svg)$/i.test(file.path ?? "")) && file.size <= maxPreviewBytes;
    const row = (buttons) => buttons.length > 0 && h("ul.chips", buttons.map((button) => h("li", button)));
    return [row(files.filter(isPicture).map((file) => this.#thumbnail(file))), row(files.filter((file) => !isPicture(file)).map((file) => this.chip(file)))];
  }

  chip(file) {
    return h("button.chip", { onclick: () => this.open(file) }, icon("file"), h("span", nameOf(file)), h("small", size(file.size)));
  }

  #thumbnail(file) {
    const button = this.chip(file);
    // It is fetched once it is in sight, and stays a name if it cannot be drawn.
    const observer = new IntersectionObserver(async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      const image = await this.#bytes(file).then((bytes) => this.#image(file, bytes, this.#signal)).catch(() => null);
      if (image) fill(button, image).className = "thumbnail";
    });
    observer.observe(button);
    return button;
  }

  async open(file) {
    const closed = new AbortController();
    const body = h("div.scroll", { tabindex: 0 }, h("p.empty", "Loading…"));
    const fail = (error) => fill(body, h("p.empty", { role: "alert" }, error.message));
    const dialog = h("dialog", { "aria-label": nameOf(file), onclose: () => closed.abort() },
      h("div.bar",
        h("div.name", h("h2", nameOf(file)), h("small", joined(size(file.size), `SHA-256 ${file.sha256}`))),
        h("button", { onclick: () => this.#save(file).catch(fail) }, icon("down"), "Download"),
        h("button.quiet", { "aria-label": "Close", autofocus: true, onclick: () => dialog.close() }, icon("close"))),
      body);
    const signal = AbortSignal.any([closed.signal, this.#signal]);
    signal.addEventListener("abort", () => dialog.remove());
    document.body.append(dialog);
    dialog.showModal();
    await this.#preview(file, signal).then((preview) => fill(body, preview), fail);
  }

  async #preview(file, signal) {
    if (file.size > maxPreviewBytes) return h("p.empty", `It is over ${size(maxPreviewBytes)}, and too large to show. Download it instead.`);
    const bytes = await this.#bytes(file);
    const image = await this.#image(file, bytes, signal);
    if (image) return image;
    const head = bytes.subarray(0, maxTextBytes);
    const text = new TextDecoder().decode(head).replaceAll("\r\n", "\n");
    if (head.includes(0) || text.startsWith("%PDF-")) return h("p.empty", "This kind of file has no preview. Download it instead.");
    return [
      /\.html?$/i.test(nameOf(file)) && h("p.remark", "HTML is shown as source, and never run here."),
      head.length < bytes.length && h("p.remark", `These are the first ${size(maxTextBytes)}. Download it for the rest.`),
      /\.md$/i.test(nameOf(file)) ? prose(text).node : codeBlock(text),
    ];
  }

  async #image(file, bytes, signal) {
    const start = String.fromCharCode(...bytes.subarray(0, 12));
    const type = Object.keys(signatures).find((type) => signatures[type].test(start));
    if (!type && !/\.svg$/i.test(nameOf(file))) return null;
    const src = type ? blobURL(bytes, type, signal) : `data:image/svg+xml;base64,${await base64(new Blob([bytes]))}`;
    const image = h("img", { src, alt: nameOf(file) });
    return image.decode().then(() => image, () => null);
  }

  async #save(file) {
    const href = blobURL(await this.#bytes(file), "application/octet-stream", AbortSignal.timeout(60_000));
    h("a", { href, download: nameOf(file).split("/").at(-1) }).click();
  }

  #bytes(file) {
    return api.bytes(this.#session, file.sha256, this.#signal);
  }
}

function blobURL(bytes, type, signal) {
  signal.throwIfAborted();
  const url = URL.createObjectURL(new Blob([bytes], { type }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}
