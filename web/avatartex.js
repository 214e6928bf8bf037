// Puts the pin editor into Find Face. The names here are those of nodes/pin_editor.py.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { PinEditor } from "./pin_editor.js";

const KEY = "avatartex_pins";
const editors = new WeakMap();

// A node inside subgraphs reports as "outer:inner".
function nodeFor(id) {
  let node, graph = app.graph;
  for (const part of String(id).split(":")) {
    node = graph?.getNodeById(part);
    graph = node?.subgraph;
  }
  return node;
}

function pinsWidget(node, name) {
  const editor = new PinEditor({
    urlOf: (filename) => api.apiURL(`/view?${new URLSearchParams({ filename, type: "temp" })}`),
    onChange: () => app.extensionManager.workflow.activeWorkflow?.changeTracker?.checkState(),
    onFind: () => {
      app.canvas.selectNode(node);
      app.extensionManager.command.execute("Comfy.QueueSelectedOutputNodes");
    },
  });
  editors.set(node, editor);
  const widget = node.addDOMWidget(name, KEY, editor.element, {
    getValue: () => editor.text,
    setValue: (text) => editor.load(text ?? ""),
    getMinHeight: () => 320,
    hideOnZoom: false,
  });
  return { widget, minWidth: 320 };
}

app.registerExtension({
  name: "AvatarTex.PinEditor",
  getCustomWidgets: () => ({ AVATARTEX_PINS: pinsWidget }),
  setup() {
    const show = (id, pictures) => pictures && editors.get(nodeFor(id))?.show(pictures);
    api.addEventListener("executed", ({ detail }) => show(detail.node, detail.output?.[KEY]));
    api.addEventListener(KEY, ({ detail }) => show(detail.node, detail.pictures));
  },
  // Undo and switching tabs rebuild the nodes, and then hand back what they last showed.
  onNodeOutputsUpdated(outputs) {
    for (const [id, output] of Object.entries(outputs)) {
      if (output?.[KEY]) editors.get(nodeFor(id))?.show(output[KEY]);
    }
  },
});

document.head.append(
  Object.assign(document.createElement("link"), {
    rel: "stylesheet",
    href: new URL("pin_editor.css", import.meta.url),
  }),
);
