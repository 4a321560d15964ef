# Writes synthetic scores and pROC's values for them. Run it in this folder: Rscript freeze.R
library(pROC)
set.seed(1)

make <- function(segment, rows, rate, decimals) {
  y <- as.integer(seq_len(rows) <= rows * rate)
  signal <- rnorm(rows) + 1.1 * y
  data.frame(segment, y, s = round(signal, decimals), t = round(signal + rnorm(rows, sd = 0.8), decimals))
}
scores <- rbind(make("fine", 300, 0.3, 6), make("tied", 200, 0.5, 0), make("rare", 250, 0.02, 2), make("tiny", 8, 0.5, 1))
write.csv(scores, "scores.csv", row.names = FALSE, quote = FALSE)

measure <- function(segment, rows) {
  curve <- function(score) roc(rows$y, score, levels = c(0, 1), direction = "<")
  champion <- curve(rows$s)
  challenger <- curve(rows$t)
  interval <- ci.auc(challenger, method = "delong")
  test <- roc.test(challenger, champion, method = "delong", paired = TRUE)
  data.frame(
    segment,
    roc_auc = interval[2], roc_auc_lower = interval[1], roc_auc_upper = interval[3],
    partial_auc = as.numeric(auc(challenger, partial.auc = c(1, 0.8))),
    delong_z = test$statistic, delong_p = test$p.value,
    roc_auc_diff_lower = test$conf.int[1], roc_auc_diff_upper = test$conf.int[2]
  )
}
groups <- c(list(overall = scores), split(scores, scores$segment))
write.csv(do.call(rbind, Map(measure, names(groups), groups)), "expected.csv", row.names = FALSE, quote = FALSE)
