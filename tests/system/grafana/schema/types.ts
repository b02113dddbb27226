// Joins Grafana's types for a dashboard to those of each panel, which it leaves as `any`.
import type * as schema from '@grafana/schema';
import type * as bargauge from '@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen';
import type * as stat from '@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen';
import type * as table from '@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen';
import type * as timeseries from '@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';

// JSON holds an enum's value, not its member.
type Plain<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Plain<T[K]> } : T;

type Properties<T, Prefix extends string> = {
  [K in keyof T & string]-?: { id: `${Prefix}${K}`; value: T[K] };
}[keyof T & string];

type Standard = Omit<schema.FieldConfig, 'custom'>;

// The Prometheus plugin's fields are not in the schema.
type Target = { refId: string; expr: string; legendFormat: string; instant: boolean; range: boolean; format?: 'table' };
type Annotation = schema.AnnotationQuery & {
  expr: string; titleFormat: string; textFormat: string; useValueForTime?: boolean;
};

// Grafana fills in the options that a panel leaves out.
type Panel<Kind, Options, Custom> = Omit<schema.Panel, 'type' | 'options' | 'fieldConfig' | 'targets'> & {
  type: Kind;
  options: Partial<Options>;
  targets: Target[];
  fieldConfig: {
    defaults: Standard & { custom?: Partial<Custom> };
    overrides: {
      matcher: schema.MatcherConfig;
      properties: (Properties<Standard, ''> | Properties<Custom, 'custom.'>)[];
    }[];
  };
};

export type Dashboard = Plain<
  Omit<schema.Dashboard, 'panels' | 'annotations'> & {
    annotations: { list: Annotation[] };
    panels: (
      | schema.RowPanel
      | Panel<'timeseries', timeseries.Options, timeseries.FieldConfig>
      | Panel<'table', table.Options, schema.TableFieldOptions>
      | Panel<'stat', stat.Options, {}>
      | Panel<'bargauge', bargauge.Options, {}>
    )[];
  }
>;
