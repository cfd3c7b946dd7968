<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="ginproof" tests="{{ total.tests }}" failures="{{ total.failures }}" errors="0">
{% for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.total.tests }}" failures="{{ suite.total.failures }}" errors="0" skipped="{{ suite.total.skipped }}">
  {% for case in suite.cases %}
    <testcase classname="{{ case.class }}" name="{{ case.name }}" time="{{ case.time }}">
    {% if case.failure %}
      {% set id, message, detail, replay = case.failure %}
      <failure type="{{ id }}" message="{{ message }}">{{ detail }}
replay: {{ replay }}</failure>
    {% elif case.skipped %}
      <skipped message="{{ case.skipped }}"/>
    {% endif %}
    </testcase>
  {% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
