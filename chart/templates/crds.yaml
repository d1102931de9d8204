{{- /* Templates, so that an upgrade updates them. Deleting a CRD would delete its objects, so they are kept. */}}
{{- $patterns := list "files/crds/*.yaml" }}
{{- range .Values.adapterCrds | ternary .Values.adapters list }}
{{- $patterns = append $patterns (printf "files/crds/adapters/%s.yaml" .) }}
{{- end }}
{{- range $patterns }}
{{- range $path, $_ := $.Files.Glob . }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") (dig "annotations" dict $crd.metadata)) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
