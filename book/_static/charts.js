// Draws the charts that book/_ext/kernel.py leaves in the page, at the width there is for them.
(() => {
  const WIDTH = 560;
  const NARROWEST = 140;
  const config = {
    font: "system-ui, sans-serif",
    view: { continuousWidth: WIDTH, continuousHeight: 260, stroke: null },
    axis: { labelFontSize: 12, titleFontSize: 13, titleFontWeight: 500, gridColor: "#ececec" },
    legend: { labelFontSize: 12, titleFontSize: 13, titleFontWeight: 500, labelLimit: 280 },
    header: { labelFontSize: 13, titleFontSize: 13 },
    title: { fontSize: 14, anchor: "start", frame: "bounds" },
  };
  const legendBelow = { ...config.legend, orient: "bottom", direction: "vertical" };

  // Put panels one above another, and make none wider than `width`.
  function stack(spec, width) {
    const { hconcat, vconcat, concat, ...rest } = spec;
    const panels = hconcat ?? vconcat ?? concat;
    if (panels) return { ...rest, vconcat: panels.map((panel) => stack(panel, width)) };
    if (spec.spec) {
      const column = spec.facet?.column && !spec.facet.row ? { facet: spec.facet.column } : {};
      return { ...spec, ...column, columns: 1, spec: stack(spec.spec, width) };
    }
    const { column, facet = column, ...encoding } = spec.encoding ?? {};
    if (facet && !encoding.row) rest.encoding = { ...encoding, facet: { ...facet, columns: 1 } };
    // Level names of categories would run into one another.
    if (encoding.x?.type === "nominal" && encoding.x.axis?.labelAngle === 0) {
      encoding.x.axis.labelAngle = -45;
    }
    if (spec.layer) rest.layer = spec.layer.map((layer) => stack(layer, width));
    return { ...rest, width: Math.min(width, Number(spec.width) || WIDTH) };
  }

  async function draw(view) {
    const room = view.clientWidth;
    const spec = () => JSON.parse(view.dataset.spec);
    const embed = async (spec, config) => {
      view.result?.finalize();
      view.result = await vegaEmbed(view, spec, { config, renderer: "svg", actions: false });
      return Number(view.querySelector("svg").getAttribute("width"));
    };
    let drawn = await embed(spec(), config);
    if (drawn * 0.85 > room) {
      // Axes and labels take a width that is known only after drawing.
      const narrow = { ...config, legend: legendBelow };
      const margin = (await embed(stack(spec(), NARROWEST), narrow)) - NARROWEST;
      const width = Math.max(NARROWEST, room - Math.min(margin, room / 2));
      drawn = await embed(stack(spec(), width), narrow);
    }
    // Shrink a little more if need be; past that, scrolling is easier to read.
    view.querySelector("svg").style.minWidth = `${drawn * 0.7}px`;
  }

  for (const view of document.querySelectorAll(".chart-view")) {
    let width = 0;
    let queue = Promise.resolve();
    new ResizeObserver(() => {
      if (view.clientWidth === width) return;
      width = view.clientWidth;
      queue = queue
        .then(() => draw(view))
        .catch((error) => (view.textContent = `This chart could not be drawn: ${error.message}`))
        .then(() => (view.dataset.finished = ""));
    }).observe(view);
  }
})();
