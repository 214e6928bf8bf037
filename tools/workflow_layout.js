// Runs in ComfyUI's editor: loads an API workflow, lays it out in groups and returns the editor form.
async ({ api, note, models }) => {
  const GAP = 30, TITLE = 30, GROUP_TITLE = 50, WIDTH = 300, COLUMN_HEIGHT = 1180;
  const COLOURS = ["#3f789e", "#88A", "#8A8", "#b58b2a", "#a1309b", "#b06634"];
  // Room for the picture that these nodes show once they have run.
  const SIZES = {
    LoadImage: [WIDTH, 380], PreviewImage: [WIDTH, 300], SaveImage: [WIDTH, 340], Preview3D: [480, 560],
    AvatarTexFindFace: [360, 640], AvatarTexSaveHead: [480, 340], AvatarTexTexHubSave: [400, 560],
    CLIPTextEncode: [WIDTH, 140],
  };

  const unknown = Object.values(api).filter((node) => !LiteGraph.registered_node_types[node.class_type]);
  if (unknown.length) throw new Error(`Unknown nodes: ${unknown.map((node) => node.class_type)}`);
  app.clean();
  await app.loadApiJson(api, "workflow");
  const graph = app.graph;

  const sources = (id) => Object.values(api[id].inputs).filter(Array.isArray).map(([from]) => from);
  const depth = (id) => Math.max(-1, ...sources(id).map(depth)) + 1;
  const groups = Map.groupBy(Object.keys(api), (id) => api[id]._meta?.group ?? "Workflow");

  const text = LiteGraph.createNode("MarkdownNote");
  graph.add(text);
  text.title = "About this workflow";
  text.widgets[0].value = note;
  text.pos = [0, TITLE];
  text.setSize([WIDTH + GAP, Math.max(300, 100 + note.length * 0.35)]);

  // The editor hides all text when it must zoom far out, so a lone first node goes under the note.
  const under = [...groups.values()][0].length === 1;
  let left = under ? 0 : text.size[0] + GAP, bottom = text.size[1];
  for (const [index, [title, ids]] of [...groups].entries()) {
    // Nodes stack in the order that they run; a full column starts the next.
    const groupTop = under && index === 0 ? text.size[1] + TITLE + GAP : 0;
    const top = groupTop + GROUP_TITLE + TITLE;
    let x = left + GAP / 2, y = top, width = 0, height = 0;
    for (const id of ids.sort((a, b) => depth(a) - depth(b))) {
      const node = graph.getNodeById(id);
      for (const widget of node.widgets ?? []) {
        if (widget.value === "randomize") widget.value = "fixed";
        if (Object.hasOwn(models, widget.value)) (node.properties.models ??= []).push(models[widget.value]);
      }
      const least = node.computeSize(), wanted = SIZES[node.type] ?? [WIDTH, 0];
      node.setSize([Math.max(least[0], wanted[0]), Math.max(least[1], wanted[1])]);
      if (y > top && y + node.size[1] > COLUMN_HEIGHT) [x, y, width] = [x + width + GAP, top, 0];
      node.pos = [x, y];
      width = Math.max(width, node.size[0]);
      height = Math.max(height, y + node.size[1]);
      y += node.size[1] + GAP + TITLE;
    }
    const group = new LiteGraph.LGraphGroup(title);
    graph.add(group);
    group.color = COLOURS[index % COLOURS.length];
    group.pos = [left, groupTop];
    group.size = [x + width + GAP / 2 - left, height + GAP / 2 - groupTop];
    left += group.size[0] + GAP;
    bottom = Math.max(bottom, groupTop + group.size[1]);
  }

  const scale = Math.max(0.6, Math.min(1, 1480 / left, 740 / bottom));
  const view = { scale, offset: [80 / scale, 120 / scale] };
  app.canvas.ds.scale = scale;
  app.canvas.ds.offset = view.offset;
  app.canvas.draw(true, true);
  await new Promise((resolve) => setTimeout(resolve, 2000)); // for the pictures in the screenshot
  const result = graph.serialize();
  result.extra = { ds: view };
  return JSON.parse(JSON.stringify(result));
}
