// Lays a dashboard's panels out on Grafana's grid. `require` picks the CommonJS builds, which bundle.
import { createRoot } from 'react-dom/client';
import { frames } from './frames.jsx';

const data = require('@grafana/data');
const ui = require('@grafana/ui');

const theme = data.createTheme({ colors: { mode: 'dark' } });
const { panels, start, end } = window.board;
const [from, to] = [start, end].map((seconds) => data.dateTime(seconds * 1000));
const timeRange = { from, to, raw: { from, to } };

const reduced = ({ fieldConfig, options }, series) =>
  data.getFieldDisplayValues({
    data: series, fieldConfig, reduceOptions: options.reduceOptions, theme, replaceVariables: (text) => text,
  });

const DRAW = {
  timeseries(panel, series, size) {
    for (const field of series.flatMap((frame) => frame.fields)) {
      field.config.custom = { drawStyle: 'line', ...field.config.custom };
    }
    return <ui.TimeSeries {...size} frames={series} timeRange={timeRange} timeZone="utc" legend={panel.options.legend} />;
  },
  table: (panel, series, size) => <ui.Table {...size} data={series[0]} cellHeight={panel.options.cellHeight} />,
  stat: (panel, series, size) => (
    <ui.BigValue {...size} {...panel.options} theme={theme} value={{ ...reduced(panel, series)[0].display, title: undefined }} />
  ),
  bargauge(panel, series, size) {
    const values = reduced(panel, series);
    const { options } = panel;
    return (
      <ui.VizRepeater
        {...size} values={values} getValues={() => values} source={series} renderCounter={0} itemSpacing={2}
        orientation={options.orientation} minVizHeight={options.minVizHeight} maxVizHeight={options.maxVizHeight}
        getAlignmentFactors={data.getDisplayValueAlignmentFactors}
        renderValue={({ value, ...bar }) => (
          <ui.BarGauge
            {...options} {...bar} theme={theme} value={value.display} field={value.field}
            display={value.view.getFieldDisplayProcessor(value.colIndex)} valueDisplayMode={options.valueMode}
          />
        )}
      />
    );
  },
};

function Panel({ panel, series }) {
  const { x, y, w, h } = panel.gridPos;
  const column = (window.innerWidth - 8) / 24;
  const place = { position: 'absolute', left: 8 + x * column, top: 8 + y * 38 };
  if (panel.type === 'row') return <h5 style={{ ...place, paddingTop: 6 }}>{panel.title}</h5>;
  const draw = (width, height) =>
    series.length ? DRAW[panel.type](panel, series, { width, height })
      : <div style={{ height, display: 'grid', placeItems: 'center', textAlign: 'center' }}>{panel.fieldConfig.defaults.noValue}</div>;
  return (
    <div style={place}>
      <ui.PanelChrome title={panel.title} description={panel.description} width={w * column - 8} height={h * 38 - 8}>
        {draw}
      </ui.PanelChrome>
    </div>
  );
}

Promise.all(panels.map((panel) => (panel.type === 'row' ? [] : frames(panel, theme)))).then((series) =>
  createRoot(document.body.appendChild(document.createElement('div'))).render(
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
      {panels.map((panel, at) => <Panel key={panel.id} panel={panel} series={series[at]} />)}
    </data.ThemeContext.Provider>
  ));
