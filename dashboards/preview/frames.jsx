// Turns Prometheus's answers into the frames that a panel draws, by Grafana's own pipeline.
const data = require('@grafana/data');
const { lastValueFrom } = require('rxjs');

data.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(data.standardTransformers))].map((each) => ({
    id: each.id, name: each.name, transformation: async () => each,
  })));

// A Grafana server registers these; here they pass each value through.
const property = (id) => ({
  id, name: id, path: id.replace('custom.', ''), isCustom: id.startsWith('custom.'),
  process: (value) => value, shouldApply: () => true,
});
const STANDARD = ['unit', 'min', 'max', 'decimals', 'noValue', 'color', 'thresholds', 'mappings', 'links'];

function asSeries(target, step) {
  return target.answer.map(({ metric, values }) => ({
    refId: target.refId,
    fields: [
      { name: 'Time', type: 'time', values: values.map(([at]) => at * 1000), config: { interval: step * 1000 } },
      {
        name: 'Value', type: 'number', labels: metric, values: values.map(([, value]) => Number(value)),
        config: { displayNameFromDS: target.legendFormat.replace(/{{(\w+)}}/g, (_, label) => metric[label]) },
      },
    ],
  }));
}

function asTable({ refId, answer }, isAlone) {
  if (!answer.length) return [];
  const column = (name, type, pick) => ({ name, type, values: answer.map(pick) });
  const labels = [...new Set(answer.flatMap((each) => Object.keys(each.metric)))].sort();
  const fields = [
    column('Time', 'time', (each) => each.values[0][0] * 1000),
    ...labels.map((label) => column(label, 'string', (each) => each.metric[label] ?? '')),
    column(isAlone ? 'Value' : `Value #${refId}`, 'number', (each) => Number(each.values[0][1])),
  ];
  return [{ refId, fields }];
}

export async function frames(panel, theme) {
  const { targets, fieldConfig } = panel;
  const overridden = fieldConfig.overrides.flatMap((each) => each.properties);
  for (const unit of [fieldConfig.defaults.unit, ...overridden.filter((p) => p.id === 'unit').map((p) => p.value)]) {
    if (!data.getValueFormatterIndex()[unit]) throw new Error(`${panel.title}: Grafana has no unit ${unit}`);
  }
  const raw = targets.flatMap((each) =>
    each.format === 'table' ? asTable(each, targets.length === 1) : asSeries(each, panel.step));
  const shaped = await lastValueFrom(data.transformDataFrame(panel.transformations ?? [], raw.map(data.createDataFrame)));
  const custom = Object.keys(fieldConfig.defaults.custom ?? {}).map((key) => `custom.${key}`);
  const ids = new Set([...STANDARD, ...custom, ...overridden.map((each) => each.id)]);
  return data.applyFieldOverrides({
    data: shaped, fieldConfig, theme, timeZone: 'utc', replaceVariables: (text) => text,
    fieldConfigRegistry: new data.FieldConfigOptionsRegistry(() => [...ids].map(property)),
  });
}
