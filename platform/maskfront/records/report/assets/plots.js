// Draws each `.plot` from the JSON inside it.
(() => {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#414a59" };
  const axis = { gridcolor: "#eceff3", linecolor: "#c9cfd8", showline: true, zeroline: false, automargin: true };
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = {
    responsive: true,
    displaylogo: false,
    // Named one by one, so that a later plotly cannot add a button that sends the data anywhere.
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };

  for (const element of document.querySelectorAll(".plot")) {
    const { data, layout } = JSON.parse(element.querySelector("script").textContent);
    const look = {
      font,
      margin: { l: 52, r: 12, t: 12, b: 44 },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      hovermode: "closest",
      hoverlabel: { align: "left", bgcolor: "white", bordercolor: "#c9cfd8", font },
      dragmode: touch ? false : "zoom", // On a phone, a drag scrolls the page.
      modebar: { orientation: "v" },
    };
    const axes = { xaxis: { ...axis, ...layout.xaxis }, yaxis: { ...axis, ...layout.yaxis } };
    Plotly.newPlot(element, data, { ...look, ...layout, ...axes }, config);
  }
})();
