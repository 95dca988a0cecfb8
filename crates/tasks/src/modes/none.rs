//! `none`: the question alone.

use async_trait::async_trait;
use evalsweep_core::{Extent, Failure, Grid};

use super::{Census, Mode, Needs};
use crate::{asker::Asker, prompt::Context, question::Question};

pub struct Nothing;

#[async_trait]
impl Mode for Nothing {
    fn needs(&self, _: Option<Extent>, _: &Census, _: &Grid) -> Result<Needs, String> {
        Ok(Needs::default())
    }

    async fn context(&self, _: &Question, _: &mut Asker<'_>) -> Result<Context, Failure> {
        Ok(Context::default())
    }
}
