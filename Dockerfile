FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[gateway,postgres,redis]" && rm -r /source && useradd --create-home segue
USER segue
ENV SEGUE_CONFIG=/etc/segue/segue.yaml
EXPOSE 4000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4000/ready')"]
ENTRYPOINT ["segue"]
CMD ["serve", "--host", "0.0.0.0", "--port", "4000"]
