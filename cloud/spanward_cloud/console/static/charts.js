function draw(id, figure) {
  const config = { responsive: true, displaylogo: false, displayModeBar: false };
  return Plotly.react(id, figure.data, figure.layout, config);
}
