// The entry module of the offline report, whose data and frames are embedded in the document.

import { startApp } from "report/app.js";
import { $, loadImage } from "report/dom.js";

function decodeGzippedJson(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const base64Frames = $("#frames").textContent.trim().split(" ");
const contoursByFrame = await decodeGzippedJson($("#contours").textContent);

await startApp({
  loadData: () => decodeGzippedJson($("#data").textContent),
  loadFrame: async (t) => ({
    image: await loadImage(`data:image/jpeg;base64,${base64Frames[t]}`),
    contours: contoursByFrame[t],
  }),
});
