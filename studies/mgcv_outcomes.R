# Reads tables of x, y and status. Writes, for each, the centred curve, its errors, and the seconds.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
kind <- args[3]
n <- as.integer(args[4])
fast <- args[5] == "True" && kind %in% c("ocat", "tw")
numbers <- readBin(args[1], "double", file.size(args[1]) / 8)
at <- data.frame(x = numbers[1 + seq_len(numbers[1])])
tables <- array(numbers[-seq_len(1 + nrow(at))], c(n, 3, (length(numbers) - 1 - nrow(at)) / (3 * n)))
curve <- y ~ s(x, k = 30, bs = "cr")

answers <- function(table) {
  rows <- data.frame(x = table[, 1], y = table[, 2], status = table[, 3])
  family <- switch(kind, cox.ph = cox.ph(), ocat = ocat(R = 4), multinom = multinom(K = 2),
                   tw = tw(), gaulss = gaulss())
  formula <- if (kind %in% c("multinom", "gaulss")) list(curve, ~ s(x, k = 30, bs = "cr")) else curve
  start <- proc.time()[[3]]
  fit <- if (fast) bam(formula, data = rows, family = family, discrete = TRUE) else
    gam(formula, data = rows, family = family, weights = status, method = "REML")
  design <- predict(fit, at, type = "lpmatrix")
  if (is.list(formula)) design[, -attr(design, "lpi")[[1]]] <- 0
  design <- scale(design, scale = FALSE)
  c(design %*% coef(fit), sqrt(rowSums((design %*% vcov(fit, unconditional = !fast)) * design)),
    proc.time()[[3]] - start)
}
writeBin(as.vector(apply(tables, 3, answers)), args[2])
