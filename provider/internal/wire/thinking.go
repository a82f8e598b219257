package wire

// leastBudget is the lowest thinking budget that every model with one takes.
const leastBudget = 1024

// ThinkingBudget turns the effort into tokens, for a model with the quirk [BudgetThinking]. It
// leaves a quarter of the output limit for the answer where it can, and is zero for no thinking at all.
func (s Settings) ThinkingBudget() int {
	budget := 24576 // the most that Gemini 2.5 Flash takes
	switch s.Effort {
	case "", "none":
		return 0
	case "minimal":
		budget = leastBudget
	case "low":
		budget = 2048
	case "medium":
		budget = 8192
	}
	if s.OutputLimit > 0 {
		budget = min(budget, s.OutputLimit*3/4)
	}
	return max(budget, leastBudget)
}
