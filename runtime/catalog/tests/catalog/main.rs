//! One suite, run on Postgres and on SQLite.
#![allow(clippy::unwrap_used)]

mod database;
mod opening;
mod suite;

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                crate::suite::$test(&crate::database::Database::postgres().await).await;
            })*
        }
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                crate::suite::$test(&crate::database::Database::sqlite()).await;
            })*
        }
    };
}

on_both_databases!(
    nodes_that_start_at_once_share_one_schema,
    a_newer_schema_is_refused,
    a_newer_revision_format_is_refused,
    a_revision_without_a_plan_keeps_the_first_that_it_is_given,
    new_bytes_make_a_new_version,
    stock_modules_stay,
    bytes_go_with_their_last_name,
    lists_are_paged_in_byte_order,
    what_a_current_revision_uses_cannot_be_deleted,
    a_revision_keeps_what_it_was_deployed_with,
    one_of_several_deployments_at_once_wins,
    a_deployment_loses_to_a_deletion,
    layouts_are_retired_by_a_reset_or_a_deletion,
    revisions_are_listed_newest_first_with_their_reasons,
    orders_outlast_a_revision_and_their_offsets_a_generation,
    a_move_takes_steps_only_from_its_latest_attempt,
    a_move_that_fails_goes_back_to_the_revision_that_runs,
    a_write_wakes_followers,
    nodes_are_live_while_they_beat,
    a_tokens_name_is_taken_while_it_is_in_force,
    routine_acts_never_push_others_out_of_the_audit_trail,
);
