package server

import "net/http"

// modelID is the name under which OpenAI's clients know the agent.
const modelID = "belay"

type model struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func agentModel() model { return model{ID: modelID, Object: "model", OwnedBy: "belay"} }

func (x *exchange) listModels() error {
	return x.reply(http.StatusOK, struct {
		Object string  `json:"object"`
		Data   []model `json:"data"`
	}{"list", []model{agentModel()}})
}

func (x *exchange) getModel() error {
	if x.r.PathValue("model") != modelID {
		return notFound("the only model is %q", modelID)
	}
	return x.reply(http.StatusOK, agentModel())
}
