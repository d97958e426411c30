mod explain;
mod expression;
mod plan;
mod planner;
