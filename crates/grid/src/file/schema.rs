//! The grid file's JSON Schema, for editors. The reader checks more than a schema can say.

pub const GRID_SCHEMA: &str = include_str!("../../data/grid.schema.json");

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Limit, Price, PriceTier,
        file::document::{DatasetEntry, Document, ModelEntry, QuirksEntry},
    };

    /// The refusal of an unknown key lists the known ones.
    fn accepted<T: DeserializeOwned>() -> BTreeSet<String> {
        let refusal = serde_json::from_value::<T>(json!({"?": 0})).err().unwrap().to_string();
        refusal.split('`').skip(3).step_by(2).map(String::from).collect()
    }

    fn listed(table: &Value) -> Option<BTreeSet<String>> {
        let keys = table.get("properties")?.as_object()?.keys();
        assert_eq!(table["additionalProperties"], false);
        Some(keys.filter(|key| *key != "$schema").cloned().collect())
    }

    #[test]
    fn the_schema_lists_exactly_the_keys_that_the_reader_accepts() {
        let schema: Value = serde_json::from_str(GRID_SCHEMA).unwrap();
        assert_eq!(listed(&schema), Some(accepted::<Document>()));
        let definitions = schema["definitions"].as_object().unwrap().iter();
        let tables: BTreeMap<_, _> =
            definitions.filter_map(|(name, table)| Some((name.as_str(), listed(table)?))).collect();
        let read = BTreeMap::from([
            ("dataset", accepted::<DatasetEntry>()),
            ("limit", accepted::<Limit>()),
            ("model", accepted::<ModelEntry>()),
            ("price", accepted::<Price>()),
            ("price_tier", accepted::<PriceTier>()),
            ("quirks", accepted::<QuirksEntry>()),
        ]);
        assert_eq!(tables, read);
    }
}
