for (const figure of document.querySelectorAll(".walk")) {
  const masses = JSON.parse(figure.dataset.mass); // by output token, layer, head and node
  const buttons = [...figure.querySelectorAll("button")];
  const headSelector = figure.querySelector("select");
  const nodes = figure.querySelectorAll("[data-node]");
  let tokenIndex = 0;
  const renderWalk = () => {
    const allHeads = masses[tokenIndex].flat();
    const heads = headSelector.value === "" ? allHeads : [allHeads[Number(headSelector.value)]];
    const mass = heads[0].map((_, node) => heads.reduce((sum, head) => sum + head[node], 0) / heads.length);
    nodes.forEach((node, index) => node.setAttribute("fill-opacity", Math.sqrt(mass[index])));
    for (const edge of figure.querySelectorAll("[data-subtree]")) {
      const subtreeMass = edge.dataset.subtree.split(" ").reduce((sum, node) => sum + mass[node], 0);
      edge.setAttribute("stroke-width", 10 * subtreeMass);
    }
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === tokenIndex));
    const maxIndex = mass.indexOf(Math.max(...mass));
    figure.querySelector("output").textContent =
      `The most probable stop is node ${nodes[maxIndex].dataset.node}, with ${Math.round(100 * mass[maxIndex])}% of the mass.`;
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => {
    tokenIndex = index;
    renderWalk();
  }));
  headSelector.addEventListener("change", renderWalk);
  renderWalk();
}
