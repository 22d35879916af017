const config = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]],
};
for (const chart of document.querySelectorAll(".chart")) {
  const views = JSON.parse(chart.nextElementSibling.textContent);
  const menu = chart.parentElement.querySelector("select");
  const draw = () => {
    const { data, layout } = structuredClone(views[menu ? menu.selectedIndex : 0]);
    chart.style.height = `${layout.height}px`;
    delete layout.height; // With a fixed height, Plotly would not follow the window's width.
    Plotly.newPlot(chart, data, layout, config);
    if (layout.xaxis.rangeslider) {
      // The scale suits the latest rows only, so it must widen once the slider moves.
      chart.on("plotly_relayout", (change) => {
        if ("xaxis.range" in change) Plotly.relayout(chart, { "yaxis.autorange": true });
      });
    }
  };
  menu?.addEventListener("change", draw);
  draw();
}
